"""Which differences in an output are a failure."""

import numpy as np
import onnx
import pytest

from bisect_nn.failure.compare import compare
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.text.progress import ignore
from bisect_nn.toolchain.kinds.rounded_outputs import rounded_outputs
from bisect_nn.toolchain.registry.manifest import TOLERANCES

INF, NAN = np.inf, np.nan


def differ(want, got, dtype="f4", precision="int8", rounded=()):
    return compare({"y": np.array(want, dtype)}, {"y": np.array(got, dtype)}, *TOLERANCES[precision], rounded)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("want", "got", "dtype"),
    [(900, 600, "i8"), (900, 600, "i2"), (50001, 50000, "i4"), (2**62 + 1, 2**62, "i8"), (200, 190, "u1")],
)
def test_an_integer_gets_no_relative_tolerance(want, got, dtype, precision):
    assert differ([want], [want], dtype, precision) is None
    assert f"has {got} where the reference has {want}" in differ([want], [got], dtype, precision).message


def test_integers_that_stand_for_real_numbers_keep_a_tolerance():
    assert differ([200], [199], "u1", "float32") is None
    assert differ([200], [190], "u1", rounded=["y"]) is None
    assert differ([200], [20], "u1", rounded=["y"])
    assert compare({"y": np.array([900])}, {"y": np.array([898])}, 0, 2) is None


@pytest.mark.parametrize(("want", "got"), [(INF, 3), (-INF, -65504), (INF, -INF), (INF, NAN)])
def test_an_infinity_must_be_matched(want, got):
    assert differ([1, want], [1, want]) is None
    assert "(1 of 2 values are off)" in differ([1, want], [1, got]).message
    assert differ([want], [got])


def test_a_nan_in_the_reference_allows_anything_and_hides_nothing_else():
    assert differ([NAN, 1], [5, 1]) is None
    assert differ([NAN, 1], [NAN, 9]).kind == "wrong numbers"


def test_a_mismatch_names_its_output_and_the_share_that_is_off():
    ones = np.ones(4, "f4")
    for wrong, share in [([1, 1, 1, 9], 0.25), ([NAN, NAN, 1, 1], 0.5), ([1], 1)]:
        found = compare({"a": ones, "b": ones}, {"a": ones, "b": np.array(wrong, "f4")}, 0.01, 0)
        assert (found.output, found.share) == ("b", share)


def test_only_quantized_and_cast_results_count_as_rounded():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 16]>
        g (float[2, 3] x) => (uint8[3, 2] q, int64[2, 3] pixels, int64[1, 3] best, int32[2, 3] mask,
                              int64[2, 3] given, float[2, 3] e)
        <float scale = {0.1}> {
            e = Exp(x)
            plain = QuantizeLinear(x, scale)
            q = Transpose(plain)
            pixels = Cast <to = 7> (e)
            at = ArgMax(e)
            as_float = Cast <to = 1> (at)
            best = Cast <to = 7> (as_float)
            over = Greater(e, scale)
            mask = Cast <to = 6> (over)
            given = Cast <to = 7> (x)
        }""")
    with Workspace() as workspace:
        _, candidate = next(iter(open_model(model, workspace, InputSpec(), ignore).first_forms(False)))
        assert rounded_outputs(candidate) == ["q", "pixels"]
