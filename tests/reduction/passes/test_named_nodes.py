from bisect_nn.reduction.passes import named_nodes
from bisect_nn.reduction.passes.log_hints import LogHints
from tests.support.candidates import parsed
from tests.support.reducing import Reduced, nodes

MASKED = """g (int64 n, float[1] x) => (float[1] z) <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}> {
    steps = Range(zero, n, one)  early = Less(steps, n)  mask = Cast <to = 1> (early)
    a = Sin(x)  b = Cos(a)  c = Tanh(b)  scaled = Mul(mask, c)
    size = Shape(scaled)  length = Gather(size, first)  as_float = Cast <to = 1> (length)
    d = Neg(as_float)  e = Abs(d)  z = Relu(e) }"""


def measures_a_range(model):
    """A Cast of a size that comes from a Range."""
    sized, measured = set(), set()
    for node in nodes(model):
        if node.op_type == "Cast" and measured & set(node.input):
            return True
        if measured & set(node.input) or (node.op_type == "Shape" and sized & set(node.input)):
            measured.update(node.output)
        elif node.op_type == "Range" or sized & set(node.input):
            sized.update(node.output)
    return False


def test_a_bypass_joins_nodes_across_types_and_shape_arithmetic(tmp_path):
    assert Reduced(parsed(MASKED), measures_a_range, tmp_path).ops == ["Range", "Shape", "Cast"]


def test_the_search_goes_upstream_from_the_node_that_the_log_names(tmp_path, monkeypatch):
    def naming_the_cast(_, index):
        return LogHints(frozenset([index.producer["as_float"]]), frozenset())

    monkeypatch.setattr(named_nodes, "hints_in", naming_the_cast)
    reduced = Reduced(parsed(MASKED), measures_a_range, tmp_path)
    assert reduced.ops == ["Range", "Shape", "Cast"]
    parts = [model for model in reduced.shown if len(nodes(model)) < 13 and model.graph.name == "g"]
    assert [[value.name for value in model.graph.output] for model in parts[:5]] == [["as_float"]] * 5
