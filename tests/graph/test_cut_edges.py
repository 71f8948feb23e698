"""What a cut makes of the edges that it cuts."""

import numpy as np
import onnxruntime
import pytest

from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.edit.editing import frozen
from bisect_nn.graph.ir.types import admits
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.graph.resize.propagate import Resize
from tests.support.candidates import candidate, declared, keeping, parsed
from tests.support.reducing import Reduced, nodes, ops, shapes

SELECTED = """g (float[4,3] x) => (float[?,2] y) <float[3,2] w = {1,2,3,4,5,6}, float zero = {0}> {
    top = ReduceMax <axes = [1], keepdims = 0> (x)  keep = Greater(top, zero)
    rows = Compress <axis = 0> (x, keep)  size = Shape(rows)  same = Reshape(rows, size)
    product = MatMul(same, w)  y = Relu(product) }"""
FLATTENED = """g (float[batch,length,6] x) => (float[batch,length,2,3] z)
    <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, 3}, float[batch,length,2,3] split> {
    t = Tanh(x)  size = Shape(t)  lead = Slice(size, zero, two)  target = Concat <axis = 0> (lead, heads)
    split = Reshape(t, target)  e = Erf(split)  n = Neg(e)  z = Relu(n) }"""


@pytest.fixture(scope="module")
def workspace():
    with Workspace() as opened:
        yield opened


def with_rows(count):
    return {"x": np.where(np.arange(12).reshape(4, 3) < 3 * count, 1, -1).astype(np.float32)}


def fits(model):
    return all(admits(model.index.inputs[n].type, v.shape) for one in model.samples for n, v in one.items())


def test_a_cut_fits_all_its_samples_also_when_resized(workspace):
    model = candidate(SELECTED, workspace, with_rows(4), [with_rows(2), with_rows(3)])
    part = cut(model, keeping(model, "MatMul"))
    assert fits(part)
    assert declared(part.proto.graph)["same"][1] == 3
    small = Resize(part, {("same", 0): 1, ("same", 1): 1}).edit().finish()
    assert fits(small)
    assert [sample["same"].shape for sample in small.samples] == [(1, 1), (2, 1), (3, 1)]


def test_a_shape_that_differs_between_samples_is_not_folded(workspace):
    model = candidate(SELECTED, workspace, with_rows(4), [with_rows(2)])
    part = cut(model, keeping(model, "Reshape"))
    assert [sample["size"].array().tolist() for sample in part.samples] == [[4, 3], [2, 3]]


def test_a_static_cut_has_only_the_samples_that_it_can_take(workspace):
    model = frozen(candidate(SELECTED, workspace, with_rows(4), [with_rows(2), with_rows(4)]), annotate=True)
    part = cut(model, keeping(model, "MatMul"))
    assert [sample["same"].shape for sample in part.samples] == [(4, 3), (4, 3)]
    assert declared(part.proto.graph)["same"] == [4, 3]


def test_an_edge_of_a_dynamic_model_has_the_models_symbols(workspace):
    model = candidate(FLATTENED, workspace)
    assert declared(cut(model, keeping(model, "Neg")).proto.graph) == {
        "e": ["batch", "length", 2, 3],
        "n": [None, None, 2, 3],
    }


def test_an_edge_keeps_the_way_that_the_model_spells_an_unknown_size(workspace):
    model = candidate("g (float[-1,3] x) => (float[-1,3] z) { y = Sin(x)  z = Cos(y) }", workspace)
    assert declared(cut(model, [1]).proto.graph)["y"] == [-1, 3]


def test_an_edge_of_a_model_with_static_inputs_is_static(workspace):
    model = candidate(FLATTENED.replace("[batch,length,6]", "[1,5,6]"), workspace)
    assert declared(cut(model, keeping(model, "Erf")).proto.graph) == {
        "split": [1, 5, 2, 3],
        "e": [1, 5, 2, 3],
    }


def test_no_symbol_contradicts_a_size_that_was_folded(workspace):
    model = candidate(FLATTENED, workspace)
    assert declared(cut(model, keeping(model, "Reshape", "Erf")).proto.graph)["split"] == [None, None, 2, 3]


def test_a_fault_that_needs_a_dynamic_size_ends_at_its_node(tmp_path):
    def dynamic(model):
        return any(
            node.op_type == "Neg" and 0 in shapes(model).get(node.input[0], ()) for node in nodes(model)
        )

    assert Reduced(parsed(FLATTENED), dynamic, tmp_path).ops == ["Neg"]


def test_folding_never_makes_a_model_much_larger(tmp_path):
    text = """g (float[1] x) => (float z) <float[2,2] grid = {1,2,3,4}, int64[2] times = {512,512}> {
        big = Tile(grid, times)  t = Tanh(x)  y = Mul(big, t)  z = ReduceMax <keepdims = 0> (y) }"""

    def large(model):
        return any(
            node.op_type == "Mul" and np.prod(shapes(model)[node.output[0]]) > 800_000
            for node in nodes(model)
        )

    reduced = Reduced(parsed(text), large, tmp_path)
    assert reduced.ops == ["Tile", "Mul"]
    assert max(model.ByteSize() for model in reduced.shown) < 1000


def test_a_shape_operand_becomes_an_input_where_the_failure_needs_that(tmp_path):
    def not_constant(model):
        constants = {tensor.name for tensor in model.graph.initializer}
        return any(node.op_type == "Reshape" and node.input[1] not in constants for node in nodes(model))

    reduced = Reduced(parsed(FLATTENED), not_constant, tmp_path)
    assert (ops(reduced.model), reduced.result.kept) == (["Reshape"], [])
    (result,) = onnxruntime.InferenceSession(reduced.model.SerializeToString()).run(None, reduced.inputs)
    assert result.shape == (1, 1, 1, 1)


def test_an_output_of_minus_one_does_not_make_a_static_edge_dynamic(workspace):
    text = """g (float[6] x) => (float[-1,2] z) <int32[2] narrow = {3, 2}> {
        target = Cast <to = 7> (narrow)  y = Reshape(x, target)  z = Cos(y) }"""
    model = candidate(text, workspace)
    assert declared(cut(model, keeping(model, "Cos")).proto.graph) == {"y": [3, 2], "z": [None, 2]}
