import onnx
import pytest

from bisect_nn.graph.edit.control_flow import Lift
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.edit.subgraph_cut import SubgraphCut
from bisect_nn.graph.pattern import origin
from bisect_nn.graph.reference.workspace import Workspace
from tests.support.candidates import candidate, parsed
from tests.support.reducing import Reduced, chain, ops

WORK = "a = Relu(s)  b = Erf(a)  c = Neg(b)"
INNER = {
    "If": f"""s = Abs(u)  v = If(flag) <then_branch = t () => (float[2] c) {{ {WORK} }},
        else_branch = e () => (float[2] d) {{ d = Sin(s) }}>""",
    "Loop": f"""v = Loop(turns, "", u) <body = l (int64 j, bool go, float[2] s) => (bool going, float[2] c) {{
        going = Identity(go)  {WORK} }}>""",
}
OUTER = {
    "If": """y = If(flag) <then_branch = yes () => (float[2] w) { u = Tanh(x)  INNER  w = Cos(v) },
        else_branch = no () => (float[2] o) { o = Exp(x) }>""",
    "Loop": """y = Loop(turns, "", x) <body = turn (int64 i, bool on, float[2] h) => (bool more, float[2] w) {
        more = Identity(on)  u = Tanh(h)  INNER  w = Cos(v) }>""",
    "Block": "y = local.Block(x, flag, turns)",
}
FUNCTION = """<domain: "local", opset_import: ["": 17]>
    Block (x, flag, turns) => (w) { u = Tanh(x)  INNER  w = Cos(v) }"""


def nested(outer, inner):
    text = f"g (float[2] x, bool flag) => (float[2] z) <int64 turns = {{2}}> {{ {OUTER[outer]}  z = Sigmoid(y) }}"
    return parsed((text + FUNCTION * (outer == "Block")).replace("INNER", INNER[inner]))


def depths(model, some=None, depth=0):
    """How many subgraphs lie around each Erf."""
    for node in model.graph.node if some is None else some:
        if node.op_type == "Erf":
            yield depth
        called = [function for function in model.functions if function.name == node.op_type]
        for body in (*called, *(entry.g for entry in node.attribute if entry.HasField("g"))):
            yield from depths(model, body.node, depth + 1)


@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize("outer", OUTER)
def test_two_holders_that_are_needed_are_cut_inside(outer, inner, tmp_path):
    reduced = Reduced(nested(outer, inner), lambda model: 2 in depths(model), tmp_path, inputs={"flag": True})
    assert sorted(reduced.ops) == sorted([ops(reduced.model)[0], inner, "Erf"])
    assert [(one.op_type, one.name) for one in reduced.result.culprits] == [
        (outer, "y"),
        (inner, "v"),
        ("Erf", "b"),
    ]


def test_an_if_inside_a_loop_that_is_needed_is_replaced_by_its_branch(tmp_path):
    def in_loop(model):
        return "Loop" in ops(model) and any(depths(model))

    assert Reduced(nested("Loop", "If"), in_loop, tmp_path).ops == ["Loop", "Erf"]


def test_the_branches_taken_are_lifted_in_the_first_run(tmp_path):
    reduced = Reduced(nested("If", "If"), chain("Erf"), tmp_path, inputs={"flag": True})
    smaller = next(model for model in reduced.shown if "Erf" in ops(model) and len(ops(model)) < 11)
    assert ops(smaller) == ["Tanh", "Abs", "Relu", "Erf", "Neg", "Cos", "Sigmoid"]


def test_a_name_that_has_the_word_lifted_is_reported_whole(tmp_path):
    model = parsed("g (float[2] x) => (float[2] z) { y = Tanh(x)  z = Neg(y) }")
    model.graph.node[0].name = "/bev/lifted/Tanh"
    assert [one.name for one in Reduced(model, chain("Tanh"), tmp_path).result.culprits] == [
        "/bev/lifted/Tanh"
    ]


def test_a_tensor_that_needs_another_name_to_be_lifted_is_reported_by_its_own(tmp_path):
    model = parsed(
        """g (float[2] x) => (float[2] z) { b = Tanh(x)  z = local.Block(b) }
        <domain: "local", opset_import: ["": 17]> Block (s) => (c) { b = Erf(s)  c = Neg(b) }"""
    )
    culprits = Reduced(model, lambda m: {"Tanh", "Erf"} <= set(ops(m)), tmp_path).result.culprits
    assert [(one.op_type, one.name) for one in culprits] == [("Tanh", "b"), ("Erf", "b")]


def test_a_lifted_node_maps_to_the_node_that_held_it():
    with Workspace() as workspace:
        original = candidate(nested("If", "If"), workspace)
        lifted = Lift(original, 0, 0).finish()
        onnx.checker.check_model(lifted.skeleton, full_check=True)
        assert origin(lifted, original) == {0: 0, 1: 0, 2: 0, 3: 0, 4: 1}


def test_the_constants_that_emptied_branches_return_shrink(tmp_path):
    text = """g (float[40,50] x, bool flag) => (float[40,50] y) { y = If(flag) <
        then_branch = yes () => (float[40,50] a) { a = Sin(x) },
        else_branch = no () => (float[40,50] b) { b = Cos(x) }> }"""
    reduced = Reduced(parsed(text), chain("If"), tmp_path)
    assert reduced.ops == ["If"]
    assert reduced.result.bytes_after < 400


def test_sizes_shrink_inside_a_loop_that_is_needed(tmp_path):
    text = """g (float[40,50] x, float[50,50] w) => (float[40,50] y, float[2,40,50] all) <int64 turns = {2}> {
        y, all = Loop(turns, "", x) <body = turn (int64 i, bool on, float[40,50] h)
            => (bool more, float[40,50] product, float[40,50] each) {
            more = Identity(on)  product = MatMul(h, w)  each = Neg(product) }> }"""
    reduced = Reduced(parsed(text), lambda model: {"Loop", "MatMul"} <= set(ops(model)), tmp_path)
    assert reduced.ops == ["Loop", "MatMul"]
    assert reduced.result.bytes_after < 600
    assert all(array.size == 1 for array in reduced.inputs.values())


def test_a_branch_is_cut_in_a_part_of_a_model_that_the_reference_cannot_run():
    text = """g (float[N] x, bool flag) => (float[N] z) { y = If(flag) <
        then_branch = yes () => (float[N] a) { a = Sin(x) }, else_branch = no () => (float[N] b) { b = Cos(x) }>
        n = Neg(y)  z = local.Unknown(n) }"""
    with Workspace() as workspace:
        part = cut(candidate(text, workspace), [0])
        assert SubgraphCut(part, 0, 0).keep([]).node_count == 2


def test_a_branch_that_is_not_taken_is_lifted_though_its_output_has_another_rank(tmp_path):
    text = """g (float[2] x) => (float[2] y) <bool flag = {0}> { y = If(flag) <
        then_branch = yes () => (float[1,2] a) { axes = Constant<value = int64[1] {0}>()  a = Unsqueeze(x, axes) },
        else_branch = no () => (float[2] b) { b = Cos(x) }> }"""
    assert Reduced(parsed(text), lambda model: "Unsqueeze" in ops(model), tmp_path).ops == ["Unsqueeze"]
