from tests.support.candidates import parsed
from tests.support.reducing import Reduced, nodes

MASKED = """g (int64 n, float[1] x) => (float[1] z) <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}> {
    steps = Range(zero, n, one)  early = Less(steps, n)  mask = Cast <to = 1> (early)
    a = Sin(x)  b = Cos(a)  c = Tanh(b)  scaled = Mul(mask, c)
    size = Shape(scaled)  length = Gather(size, first)  as_float = Cast <to = 1> (length)
    d = Neg(as_float)  e = Abs(d)  z = Relu(e) }"""


def measures_a_range(model):
    """A Cast of a size that comes from a Range. The message names the Cast."""
    sized, measured = set(), set()
    for node in nodes(model):
        if node.op_type == "Cast" and measured & set(node.input):
            raise ValueError(f"cannot evaluate {node.output[0]}")
        if measured & set(node.input) or (node.op_type == "Shape" and sized & set(node.input)):
            measured.update(node.output)
        elif node.op_type == "Range" or sized & set(node.input):
            sized.update(node.output)
    return False


def test_a_cause_far_above_the_named_node_is_joined_to_it_across_types_and_shapes(tmp_path):
    assert Reduced(parsed(MASKED), measures_a_range, tmp_path).ops == ["Range", "Shape", "Cast"]
