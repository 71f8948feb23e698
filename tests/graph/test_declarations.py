"""An edit changes only the declarations and shape constants that its own change forces."""

import numpy as np
import pytest

from bisect_nn.graph.edit.editing import Edit, frozen, set_leaf
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.graph.resize.propagate import Resize
from bisect_nn.reduction.passes.attributes import without_attributes
from tests.support.candidates import candidate, constant, declared, parsed
from tests.support.reducing import Reduced, ops

STALE = """g (float[N,6] x) => (float[N,6] y) <float[1,6] a, float[-1,6] b, float[] c> {
    a = Sin(x)  b = Cos(a)  c = Neg(b)  y = Abs(c) }"""


@pytest.fixture(scope="module")
def workspace():
    with Workspace() as opened:
        yield opened


def ones(*shape):
    return np.ones(shape, np.float32)


def resized(model, sizes):
    resize = Resize(model, sizes)
    return resize.edit().finish() if resize.fits else None


def test_an_edit_that_changes_nothing_changes_no_declaration(workspace):
    model = candidate(STALE, workspace, {"x": ones(4, 6)})
    assert Edit(model).finish().skeleton == model.skeleton


def test_resizing_moves_only_the_sizes_that_were_right(workspace):
    model = resized(candidate(STALE, workspace, {"x": ones(4, 6)}), {("x", 0): 2, ("x", 1): 3})
    assert model.samples[0]["x"].shape == (2, 3)
    assert declared(model.proto.graph) == {"x": ["N", 3], "a": [1, 3], "b": [-1, 3], "c": None, "y": ["N", 3]}


def test_another_type_leaves_the_sizes_as_they_are_spelled(workspace):
    model = candidate(STALE, workspace, {"x": ones(4, 6)})
    edit = Edit(model)
    set_leaf(edit, Index(edit.graph), "x", lambda value: Value.of(value.array().astype(np.float16)))
    graph = edit.finish().proto.graph
    assert declared(graph) == declared(model.proto.graph)
    assert {value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)} == {10}


def test_inputs_that_share_a_symbol_are_resized_together(workspace):
    text = "g (float[N] a, float[N] b) => (float[N] c, float[N] d) { c = Sin(a)  d = Cos(b) }"
    model = candidate(text, workspace, {"a": ones(5), "b": ones(5)})
    assert Resize(model, {}).free_dims == {("a", 0): 5}
    assert [value.shape for value in resized(model, {("a", 0): 2}).samples[0].values()] == [(2,), (2,)]


def test_a_symbol_never_comes_to_stand_for_two_sizes(workspace):
    text = """g (float[N,1,L] x) => (float[N,1,L] y) {
        y = MaxPool <kernel_shape = [3], pads = [1, 1]> (x) }"""
    model = without_attributes(candidate(text, workspace, {"x": ones(2, 1, 8)}), {(0, "pads")})
    assert declared(model.proto.graph) == {"x": ["N", 1, "L"], "y": ["N", 1, None]}


def test_a_branch_keeps_its_declarations_when_it_is_resized(workspace):
    text = """g (bool c, float[N,6] x) => (float[N,6] y) { y = If(c) <
        then_branch = yes () => (float[N,6] b) <float[N,6] a> { a = Sin(x)  b = Cos(a) },
        else_branch = no () => (float[N,6] d) { d = Neg(x) }> }"""
    model = resized(candidate(text, workspace), {("x", 1): 2})
    assert declared(model.index.nodes[0].attribute[0].g) == {"a": ["N", 2], "b": ["N", 2]}


def test_pinned_shapes_agree_and_correct_nothing(workspace):
    symbolic = candidate(STALE.replace("[1,6] a", "[N,6] a"), workspace, {"x": ones(4, 6)})
    assert declared(frozen(symbolic).proto.graph) == {**{name: [4, 6] for name in "xaby"}, "c": None}
    stale = candidate(STALE.replace(", float[-1,6] b", ""), workspace, {"x": ones(4, 6)})
    assert frozen(stale) is None
    assert declared(frozen(stale, annotate=True).proto.graph) == {name: [4, 6] for name in "xabcy"}


FAR = 2**62
SLICES = [
    # The start, end and step on an axis of 36, its new size, and the new start and end.
    ((1, 36, 1), 2, (1, 2)),
    ((1, 36, 1), 40, (1, 40)),
    ((1, 36, 1), 1, None),
    ((0, 35, 1), 2, (0, 1)),
    ((0, 36, 1), 37, (0, 37)),
    ((18, FAR, 1), 4, (2, FAR)),
    ((0, 37, 1), 50, (0, 51)),
    ((10, 12, 1), 3, (1, 2)),
    ((-18, -1, 1), 4, (-2, -1)),
    ((35, -FAR, -1), 3, (2, -FAR)),
    ((-1, -37, -1), 3, (-1, -4)),
]


@pytest.mark.parametrize(("bounds", "size", "expected"), SLICES)
def test_a_slice_follows_the_size_or_refuses(bounds, size, expected, workspace):
    text = """g (float[36] x) => (float[?] y) <int64[1] s = {%d}, int64[1] e = {%d}, int64[1] k = {%d},
        int64[1] a = {0}> { y = Slice(x, s, e, a, k) }"""
    model = resized(candidate(text % bounds, workspace), {("x", 0): size})
    assert (model and (*constant(model, "s"), *constant(model, "e"))) == expected


def test_a_slice_with_attributes_follows_the_size(workspace):
    old = parsed("g (float[36] x) => (float[35] y) { y = Slice <starts = [1], ends = [36]> (x) }", opset=9)
    model = resized(candidate(old, workspace), {("x", 0): 40})
    assert [list(entry.ints) for entry in model.index.nodes[0].attribute] == [[1], [40]]


def test_a_size_stays_if_its_constant_is_out_of_reach(workspace):
    text = """g (float[36] x) => (float[35] y) <int64[1] s = {1}, int32[1] narrow = {36}> {
        e = Cast <to = 7> (narrow)  y = Slice(x, s, e) }"""
    assert resized(candidate(text, workspace), {("x", 0): 40}) is None


def test_a_stale_declaration_that_is_the_trigger_keeps_nothing_else(tmp_path):
    def stale(model):
        return "Cos" in ops(model) and any(
            declared(model.graph)[v.name][:1] == [1] for v in model.graph.value_info
        )

    model = parsed(STALE.replace(", float[-1,6] b, float[] c", ""))
    reduced = Reduced(model, stale, tmp_path, inputs={"x": np.random.rand(4, 6).astype(np.float32)})
    assert (reduced.ops, reduced.result.kept) == (["Sin", "Cos"], [])
