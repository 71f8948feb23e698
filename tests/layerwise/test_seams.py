"""A set of wide layers that does not compile teaches the search which seams to avoid."""

from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.layerwise.layers import Layers
from bisect_nn.layerwise.seams import Seams
from bisect_nn.precision.rounding import Float16
from tests.support.candidates import candidate

CHAIN = """g (float[2, 2] x) => (float[2, 2] y) {
    t1 = Sin(x)  t2 = Cos(t1)  t3 = Tanh(t2)  t10 = Cos(t3)  t11 = Cos(t10)  y = Neg(t11) }"""


def test_the_seam_that_a_failure_names_is_closed_wherever_its_op_is_wide():
    with Workspace() as workspace:
        model = candidate(CHAIN, workspace)
        seams = Seams(Layers(model, dict.fromkeys(model.index.producer, Float16())))
    assert not seams.learn(frozenset({0}), "cannot add node t10_q")
    assert not seams.learn(frozenset({0, 1}), "cannot add node t1_q")
    assert seams.closed(frozenset({0, 1})) == {0, 1}
    assert seams.learn(frozenset({0, 3}), "cannot add node `t10_q`")
    assert [seams.closed(frozenset({layer})) for layer in (0, 1, 3)] == [{0}, {1, 2}, {3, 4, 5}]
