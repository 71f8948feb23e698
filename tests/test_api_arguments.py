"""Where the API takes several of something, it takes one as well. Limits are shown as they were given."""

import sys

import pytest

import bisect_nn
from bisect_nn import InputError
from bisect_nn.text.units import memory_text, parse_size
from tests.backends.vendor_kit import chain
from tests.support.toys import quick, small_model, toy


@pytest.mark.parametrize(
    "form", [str, lambda path: path, lambda path: iter([path])], ids=["str", "path", "iter"]
)
def test_one_file_to_include(tmp_path, form):
    tool = toy(tmp_path)
    result = quick(small_model(), tmp_path / "out", cmd=f"{tool} {{model}}", include=form(tool), max_runs=4)
    assert (result.bundle / "include/toy.sh").is_file()


def test_one_other_backend(tmp_path):
    result = quick(small_model(), tmp_path / "out", cmd=f"{toy(tmp_path)} {{model}}", also="ort")
    assert [one.result for one in result.explanation.elsewhere] == ["passes"]


def test_a_shape_as_text_is_not_read_digit_by_digit():
    model, seen = chain([1], "Relu"), []
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "n"
    assert not bisect_nn.run(model, seen.append, input_shapes={"x": "12"}).failed and seen


def test_options_as_text_are_refused():
    with pytest.raises(InputError, match="options takes a dict"):
        bisect_nn.run(small_model(), options="opt_level=none")


@pytest.mark.parametrize(
    ("given", "shown"), [("500M", "500 MiB"), ("1500M", "1500 MiB"), ("8G", "8 GiB"), ("1.3G", "1.3 GiB")]
)
def test_memory_is_shown_in_the_units_that_it_was_given_in(given, shown):
    assert memory_text(parse_size(given)) == shown


@pytest.mark.slow
def test_the_memory_cap_is_reported_as_given(tmp_path):
    hog = f"exec {sys.executable} -S -c 'import time; x = b\"x\" * (300 << 20); time.sleep(60)'"
    result = bisect_nn.run(small_model(), cmd=f"{toy(tmp_path, hog)} {{model}}", memory="100M")
    assert "over the cap of 100 MiB" in result.summary
