"""Input lists as editors save them, and the raw files that they name."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal
from onnx import helper

from bisect_nn.errors import InputError
from bisect_nn.inputs.input_list import read_input_list

ONE, TWO = "float[2] x", "float[2] x, float[2] mask"
A, B = np.float32([0.5, 1]), np.float32([-2, 3])


@pytest.fixture
def listing(tmp_path):
    (tmp_path / "raw").mkdir()
    for name, array in {"a.raw": A, "raw/b.raw": B, "my b é.raw": B}.items():
        array.tofile(tmp_path / name)

    def listing(text, encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return tmp_path / "list.txt"

    return listing


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "  \r\n\r\n\t\r\n"])
def test_any_editors_file_reads_the_same(samples_of, listing, encoding, end):
    text = end.join(["#output", "%logits", "a.raw", "my b é.raw"])
    assert_equal(samples_of(ONE, listing(text, encoding)), [{"x": A}, {"x": B}])


@pytest.mark.parametrize(
    "line",
    [
        "x:=a.raw mask:=raw/b.raw",
        "mask:=raw\\b.raw\tx:=./a.raw",
        "x := a.raw   mask := my b é.raw",
        'x:=a.raw mask:="my b é.raw"',
        "a.raw raw/b.raw",
    ],
)
def test_each_way_to_write_two_inputs(samples_of, listing, line):
    assert_equal(samples_of(TWO, listing(line)), [{"x": A, "mask": B}])


def test_a_name_may_hold_colons_and_spaces(listing):
    inputs = {name: helper.make_tensor_value_info(name, 1, [2]) for name in ("in:0", "my in:0")}
    samples = read_input_list(listing("my in:0:=a.raw in:0:=raw/b.raw"), inputs, {}, print)
    assert_equal(list(samples), [{"my in:0": A, "in:0": B}])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n\nx:=a.raw image:=a.raw", "line 3: the model has no input 'image'. The model expects"),
        ("x:=a.raw x:=a.raw", "names one input twice"),
        ("a.raw", "has 1 file"),
        ("x:=absent.raw", "no file 'absent.raw'"),
        ("# only a comment\n", "holds no samples"),
    ],
)
def test_a_mistake_is_named_with_its_line(samples_of, listing, text, words):
    with pytest.raises(InputError, match=words):
        samples_of(TWO, listing(text))


def test_a_windows_code_page_is_refused_and_not_guessed(samples_of, listing):
    with pytest.raises(InputError, match="UTF-8"):
        samples_of(ONE, listing("my b é.raw", "cp1252"))


def test_a_path_may_be_from_the_working_folder_unless_that_is_ambiguous(
    samples_of, listing, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path / "raw")
    assert_equal(samples_of(ONE, listing("b.raw")), [{"x": B}])
    B.tofile("a.raw")
    with pytest.raises(InputError, match="both beside the list and in the working folder"):
        samples_of(ONE, listing("a.raw"))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16"])
@pytest.mark.parametrize("as_float", [True, False])
def test_raw_data_is_float32_or_of_the_inputs_own_type(samples_of, tmp_path, dtype, as_float):
    np.array([0, 101], np.float32 if as_float else dtype).tofile(tmp_path / "x.raw")
    array = samples_of(f"{dtype}[2] x", tmp_path / "x.raw")[0]["x"]
    assert (array.dtype.name, array.tolist()) == (dtype, [0, 101])


def test_raw_data_gives_one_dynamic_size_but_not_two(samples_of, listing):
    assert samples_of("float[1, n] x", listing("a.raw"))[0]["x"].shape == (1, 2)
    assert samples_of("float[m, n] x", listing("a.raw"), shapes=["2x1"])[0]["x"].shape == (2, 1)
    with pytest.raises(InputError, match="--input-shape"):
        samples_of("float[m, n] x", listing("a.raw"))


PIECES = [
    "x",
    "mask",
    ":=",
    ":",
    " ",
    "\t",
    "\r\n",
    "a.raw",
    "raw/",
    "..",
    "\\",
    '"',
    "#",
    "\ufeff",
    "a" * 300,
]


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=10).map("".join), st.integers(0, 2))
def test_any_list_is_read_or_refused(tmp_path_factory, text, count):
    folder = tmp_path_factory.getbasetemp()
    A.tofile(folder / "a.raw")
    (folder / "list.txt").write_text(text, "utf-8")
    inputs = {name: helper.make_tensor_value_info(name, 1, [2]) for name in ("x", "mask")[:count]}
    with contextlib.suppress(InputError):
        for sample in read_input_list(folder / "list.txt", inputs, {}, print):
            assert_equal(list(sample.values()), [A] * len(sample))
