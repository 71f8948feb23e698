"""Scrubbing does not change the failure, and keeps nothing because of what it changed itself."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from bisect_nn.graph.ir.synthetic import Fill
from bisect_nn.graph.ir.values import Value
from bisect_nn.reduction.scrub.ranges import Range
from tests.support.candidates import declared, parsed
from tests.support.reducing import Reduced, nodes, ops

REAL = {
    "a scale": np.float32(0.0031),
    "a zero point": np.uint8(131),
    "a zero point of zero": np.int8(0),
    "quantized weights": np.arange(-127, 128, dtype=np.int8),
    "four bits": np.arange(-8, 8).astype(ml_dtypes.int4),
    "indices": np.int64([0, 3, 41, 17]),
    "negative numbers": np.float16([-0.5, -20, -300]),
    "tiny numbers": np.float64([1e-200, -3e-200]),
    "a mask": np.float32([0, -np.inf, -3.4e38]),
    "flags": np.array([False, False]),
}


@pytest.mark.parametrize("fill", Fill)
@pytest.mark.parametrize("name", REAL)
def test_new_values_stay_between_zero_and_the_real_extremes(name, fill):
    real = np.asarray(REAL[name])
    new = Range.of([real]).fill(Value.of(real), fill, seed=3).array()
    assert (new.dtype, new.shape) == (real.dtype, real.shape)
    real, new = real.astype(np.float64), new.astype(np.float64)
    assert min(real.min(), 0) <= new.min() <= new.max() <= max(real.max(), 0)
    assert new.all() or not real.all()


def test_values_of_one_sign_and_magnitude_get_the_same_new_ones():
    assert Range.of([np.float32([0.21, 0.35])]) == Range.of([np.float32([0.9, 0.11])])


def test_a_failure_that_any_negative_value_shows_keeps_none(tmp_path):
    def negative(model):
        weights = [numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
        return any(array.size > 1 and (array[:2] < 0).all() for array in weights)

    text = "g (float[3] x) => (float[3] y) <float[3] w = {-0.7, -0.3, 0.6}> { y = Add(x, w) }"
    assert Reduced(parsed(text), negative, tmp_path).result.kept == []


def test_the_index_of_an_axis_is_not_private_data(tmp_path):
    def third_axis(model):
        weights = [numpy_helper.to_array(tensor).tolist() for tensor in model.graph.initializer]
        return ops(model) == ["Shape", "Gather"] and weights == [2]

    text = "g (float[1,1,1] x) => (int64 y) <int64 axis = {2}> { size = Shape(x)  y = Gather(size, axis) }"
    assert Reduced(parsed(text), third_axis, tmp_path).result.kept == []


def test_sizes_that_mean_unknown_stay_and_formulas_follow_their_symbols(tmp_path):
    model = parsed("g (float[secret,unk__7] x) => (float[twice,unk__7] y) { y = Concat <axis = 0> (x, x) }")
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "2*secret"
    reduced = Reduced(model, lambda candidate: "Concat" in ops(candidate), tmp_path)
    assert declared(reduced.model.graph) == {"in_0": ["dim_0", "unk__7"], "out_0": ["2*dim_0", "unk__7"]}


def test_a_name_that_is_needed_only_for_the_op_type_in_it_is_not_kept(tmp_path):
    model = parsed("g (float[2] x) => (float[2] y) { y = Erf(x) }")
    model.graph.node[0].name = "/secret/Erf"
    reduced = Reduced(model, lambda m: any(node.name.endswith("Erf") for node in nodes(m)), tmp_path)
    assert ([node.name for node in nodes(reduced.model)], reduced.result.kept) == (["n_0_Erf"], [])
