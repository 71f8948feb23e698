"""`--produces`, with small tools that turn one model into another."""

import os
import shlex
import subprocess
import sys

import onnx
import pytest

import bisect_nn
from bisect_nn import InputError, Kind, ToolchainError
from tests.backends.vendor_kit import chain, op_types, reduce

pytestmark = pytest.mark.slow
MODEL = chain([2, 3], "Abs", "Sin", "Tanh", "Neg")


def rewriting(old, new, target="out.onnx"):
    """A command that respells an op type, in the bytes of the file."""
    return f"sh -c {shlex.quote(f'LC_ALL=C sed s/{old}/{new}/g $0 > new.onnx && mv new.onnx {target}')} {{model}}"


def run_script(bundle):
    env = {**os.environ, "NNBISECT_PYTHON": sys.executable}
    return subprocess.run([bundle / "repro.sh"], env=env, capture_output=True, text=True)


def test_a_result_that_does_not_load_is_reduced_and_its_bundle_shows_it(tmp_path):
    command = rewriting("Sin", "Xyz")
    result = reduce(MODEL, None, tmp_path, cmd=command, produces="out.onnx")
    assert op_types(result) == ["Sin"] and result.safe_to_post
    assert (result.signature.stage, "No Op registered for Xyz" in result.reason) == ("load the result", True)
    done = run_script(result.bundle)
    assert (done.returncode, "No Op registered for Xyz" in done.stderr) == (1, True)
    assert bisect_nn.replay(result.archive, cmd=command).same_as_bundle
    assert not bisect_nn.replay(result.archive, cmd="cp {model} out.onnx").failed


def test_other_numbers_count_only_with_compare(tmp_path):
    given = {"cmd": rewriting("Sin", "Cos"), "produces": "out.onnx"}
    assert not bisect_nn.run(MODEL, **given).failed
    result = reduce(MODEL, None, tmp_path, compare=True, **given)
    assert (op_types(result), result.signature.kind) == (["Sin"], Kind.WRONG_NUMBERS)
    assert run_script(result.bundle).returncode == 1


def test_a_tool_may_write_over_its_input():
    result = bisect_nn.run(MODEL, cmd=rewriting("Sin", "Xyz", "model.onnx"), produces="model.onnx")
    assert result.failed and result.signature.stage == "load the result"


def test_an_old_result_beside_the_user_is_not_taken_for_this_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "out.onnx")
    command = "sh -c 'grep -q Sin $0 || cp $0 $1' {model} out.onnx"
    assert bisect_nn.run(MODEL, cmd=command, produces="out.onnx").signature.kind is Kind.NULL_BUILD
    assert onnx.load("out.onnx") == MODEL


def test_a_converter_may_rename_the_ports_and_lower_their_precision(tmp_path):
    (tool := tmp_path / "half.py").write_text(
        "import sys, onnx\n"
        "model = onnx.compose.add_prefix(onnx.load(sys.argv[1]), 'half_')\n"
        "for value in (*model.graph.input, *model.graph.output): value.type.tensor_type.elem_type = 10\n"
        "onnx.save(model, 'half.onnx')\n"
    )
    command = f"{shlex.join([sys.executable, str(tool)])} {{model}}"
    result = bisect_nn.run(MODEL, cmd=command, produces="half.onnx", compare=True, precision="float16")
    assert not result.failed and 0 < result.accuracy["y"].max_abs < 0.01


def test_a_tool_is_not_blamed_for_a_model_that_onnxruntime_never_took():
    model = chain([2, 3], "Abs", "Sin")
    model.graph.node[1].op_type, model.graph.node[1].domain = "Own", "custom"
    model.opset_import.add(domain="custom", version=1)
    with pytest.raises(ToolchainError, match="cannot take the model as it was given"):
        bisect_nn.run(model, cmd="cp {model} out.onnx", produces="out.onnx")


def test_where_the_result_need_only_load_so_need_the_model():
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 13]>
        g (float[2] x, int64[1] i) => (float[1] y) { a = Gather(x, i)  y = Sin(a) }""")
    given = {"cmd": rewriting("Sin", "Xyz"), "produces": "out.onnx", "inputs": {"i": [5]}}
    assert bisect_nn.run(model, **given).failed
    with pytest.raises(ToolchainError, match="cannot take the model as it was given"):
        bisect_nn.run(model, compare=True, **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"produces": "out.onnx"}, "needs --cmd"),
        ({"produces": "*.onnx", "cmd": "cat {model}"}, "one file"),
        ({"produces": "a.onnx", "expect_file": "b", "cmd": "cat {model}"}, "cannot be combined"),
    ],
)
def test_bad_usage_is_named(given, message):
    with pytest.raises(InputError, match=message):
        bisect_nn.run(MODEL, **given)
