import codecs
import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisect_nn.errors import InputError
from bisect_nn.regress import suite
from bisect_nn.regress.suite import read_suite

MODELS = '[[models]]\npath = "models/*.onnx"\n'
ORT = '[[toolchains]]\nname = "ort"\nbackend = "ort"\npython = "venv/bin/python"\n'
FUZZ = settings(max_examples=250, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("suite [1]")
    for name in ("models/a.onnx", "models/b[2].onnx", "out/repro/model.onnx", "x.npz"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def read(root, text):
    (root / "suite.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_suite(root / "suite.toml", root / "out")


def test_paths_are_relative_to_the_file(root):
    found = read(root, MODELS + ORT)
    assert [model.path for model in found.models] == [root / "models/a.onnx", root / "models/b[2].onnx"]
    config = found.toolchains[0].config
    assert config.path(config.python) == str(root / "venv/bin/python")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_editors_change_nothing(root, encoding):
    assert read(root, (MODELS + ORT).replace("\n", "\r\n").encode(encoding)) == read(root, MODELS + ORT)


def test_an_entry_for_one_file_overrides_the_glob(root):
    own = '[[models]]\npath = "models/b[2].onnx"\ninput_shapes = { x = [1, 3] }\ninputs = "x.npz"\n'
    found = read(root, MODELS + own + ORT).models
    assert [(one.shapes, one.inputs) for one in found] == [((), ()), (("x:[1, 3]",), (root / "x.npz",))]


def test_a_glob_leaves_out_the_output_folder(root):
    assert len(read(root, '[[models]]\npath = "**/*.onnx"\n' + ORT).models) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (MODELS + ORT + 'pyhton = "p"', "unknown key 'pyhton'. Did you mean 'python'"),
        (MODELS + "shape = 1\n" + ORT, "unknown key 'shape'"),
        (MODELS + ORT.replace("toolchains", "toolchain"), "Did you mean 'toolchains'"),
        ("[reduce]\nbuget = 1\n" + MODELS + ORT, "unknown key 'buget'"),
        (MODELS.replace("onnx", "onx") + ORT, "'models/*.onx' matches no model"),
        ("[[models]]\npath = 'models\\*.onnx'\n" + ORT, "forward slashes"),
        ('[[models]]\npath = "models"\n' + ORT, "Write 'models/*.onnx'"),
        (MODELS, "no [[toolchains]]"),
        (MODELS + ORT + ORT, "two toolchains are named 'ort'"),
        (MODELS + 'toolchains = ["otr"]\n' + ORT, "no toolchain 'otr'"),
        (MODELS + 'inputs = "y.npz"\n' + ORT, "y.npz, which does not exist"),
        (MODELS + 'name = "n"\n' + ORT, "matches 2"),
        (MODELS + MODELS + 'inputs = "x.npz"\n' + ORT, "listed twice"),
        (MODELS + ORT + "timeout = true", "cannot be true or false"),
        (MODELS + ORT + 'timeout = "soon"', "[[toolchains]] 1: 'soon' is not a duration"),
        (MODELS + ORT + "resources = { npu = 0 }", "above 0"),
        ("reruns = 0\n" + MODELS + ORT, "1 or more"),
    ],
)
def test_a_mistake_is_named(root, text, said):
    with pytest.raises(InputError) as raised:
        read(root, text)
    assert said in str(raised.value)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


WORDS = st.sampled_from(
    ["models/*.onnx", "x.npz", "ort", "~", "~x", "\0", "(", "[", "adb", "a" * 5000, "1h", "."]
)
VALUES = st.recursive(
    WORDS | st.text(max_size=8) | st.integers() | st.just(10**400) | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
TABLES = {"top": suite._TOP, "model": suite._MODEL, "toolchain": suite._TOOLCHAIN, "reduce": suite._REDUCE}


def usable_or_refused(root, text):
    with contextlib.suppress(InputError):
        found = read(root, text)
        assert found.models and found.toolchains and found.reruns >= 1 and found.plan.budget > 0


@settings(FUZZ, max_examples=600)
@given(st.sampled_from([(table, key) for table, keys in TABLES.items() for key in keys]), VALUES)
def test_any_value_of_any_key_is_usable_or_refused(root, place, value):
    tables = {"model": {"path": "models/*.onnx"}, "toolchain": {"name": "t"}, "reduce": {}}
    tables["top"] = {
        "models": [tables["model"]],
        "toolchains": [tables["toolchain"]],
        "reduce": tables["reduce"],
    }
    tables[place[0]][place[1]] = value
    usable_or_refused(root, "\n".join(f"{key} = {toml(item)}" for key, item in tables["top"].items()))


@FUZZ
@given(st.integers(0, 110), st.integers(0, 5), st.binary(max_size=4) | st.just(codecs.BOM_UTF16))
def test_a_damaged_file_is_usable_or_refused(root, at, lost, junk):
    whole = (MODELS + ORT).encode()
    usable_or_refused(root, whole[:at] + junk + whole[at + lost :])
