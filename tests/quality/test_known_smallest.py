"""A model of the stated size really fails, for the faults whose smallest size takes an argument."""

import onnx
import pytest

from scripts.benchmark.cases import CASES
from scripts.benchmark.judge import judge
from scripts.benchmark.trace import Check, Verdict
from scripts.samples.builder import Builder


def if_needed(net, x):
    taken, other = Builder("then"), Builder("else")
    taken.output(taken.node("Sigmoid", taken.weight([1])), "then")
    other.output(other.node("Constant", value_floats=[0.0]), "else")
    condition = net.input("condition", [], onnx.TensorProto.BOOL)
    net.node("If", condition, then_branch=taken.model().graph, else_branch=other.model().graph)
    return x


WITNESSES = {
    "fan_in": lambda net, x: net.concat([net.relu(x), net.relu(x), net.pool(x, kernel=1, stride=1)]),
    "inner_output": lambda net, x: net.conv(net.output(net.relu(x)), 1),
    "live_memory": lambda net, x: net.relu(net.node("Sum", net.batch_norm(x), net.batch_norm(x))),
    "two_far_nodes": lambda net, x: net.node("Softmax", net.node("HardSigmoid", x)),
    "path": lambda net, x: net.pool(net.pool(x), "AveragePool", kernel=7),
    "if_needed": if_needed,
}


@pytest.mark.parametrize("name", WITNESSES)
def test_a_model_of_the_known_smallest_size_fails(name, tmp_path):
    net = Builder(name)
    net.output(WITNESSES[name](net, net.input("x", [1, 256, 56, 56])))
    onnx.save(net.model(), tmp_path / "model.onnx")
    run = judge(CASES[name], tmp_path / "model.onnx")
    assert (run.verdict, run.nodes, run.check) == (Verdict.TARGET, CASES[name].smallest, Check.VALID)
