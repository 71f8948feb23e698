import math

import onnx
import pytest

from scripts.samples.builder import Builder
from tests.support.networks import residual_network
from tests.support.reducing import Reduced, chain, nodes, ops, shapes


def only(model, op):
    return [node for node in nodes(model) if node.op_type == op]


def attributes(node):
    return {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}


def test_only_the_needed_attribute_and_operands_stay(tmp_path):
    def strided(model):
        return any(attributes(conv).get("strides") == [2, 2] for conv in only(model, "Conv"))

    model = residual_network(4, lambda net, x: net.upsample(net.conv(x, 8, kernel=3, stride=2)))
    reduced = Reduced(model, strided, tmp_path)
    (conv,) = nodes(reduced.model)
    assert attributes(conv) == {"strides": [2, 2]}
    assert [shapes(reduced.model)[name] for name in conv.input] == [[1, 1, 3, 3], [1, 1, 3, 3]]


@pytest.mark.parametrize("limit", [4096, 777])
def test_a_size_that_is_needed_is_bisected_to_its_limit(limit, tmp_path):
    net = Builder("wide")
    net.output(net.node("Softmax", net.linear(net.input("x", [2, 8]), 5376)))

    def too_wide(model):
        return any(shapes(model)[node.input[0]][-1] > limit for node in only(model, "Softmax"))

    assert [value.shape for value in Reduced(net.model(), too_wide, tmp_path).inputs.values()] == [
        (1, limit + 1)
    ]


def test_a_size_of_one_is_not_forced_on_a_fault_that_needs_two(tmp_path):
    def several_filters(model):
        return any(shapes(model)[conv.input[1]][0] > 1 for conv in only(model, "Conv"))

    reduced = Reduced(residual_network(2), several_filters, tmp_path)
    assert shapes(reduced.model)[nodes(reduced.model)[0].input[1]][:2] == [2, 1]


def heads(net, x):
    flat = net.transpose(net.reshape(x, [1, 32, 24 * 24]), 0, 2, 1)
    return net.reshape(net.linear(flat, 48), [1, 24 * 24, 6, 8])


def two_branches(net, x):
    return net.add(net.conv(x, 40, kernel=3, stride=2), net.conv(net.pool(x), 40))


def recurrent(net, x):
    steps = net.reshape(x, [32, 24, 24])
    return net.node("LSTM", steps, net.weight([1, 160, 24]), net.weight([1, 160, 40]), hidden_size=40)


NEEDED_WHOLE = {
    "depthwise": lambda net, x: net.batch_norm(net.conv(x, 32, kernel=3, groups=32)),
    "grouped": lambda net, x: net.conv(net.conv(x, 64, groups=4), 48),
    "dense": lambda net, x: net.gemm(net.flatten(net.pool(x, kernel=4, stride=4)), 20),
    "concat": lambda net, x: net.conv(net.concat([net.conv(x, 16), net.relu(x)]), 32),
    "split": lambda net, x: net.conv(net.multi("Split", 2, x, net.ints([8, 24]), axis=1)[1], 32),
    "slice": lambda net, x: net.conv(net.node("Slice", x, net.ints([16]), net.ints([32]), net.ints([1])), 32),
    "gather": lambda net, x: net.node("Gather", net.relu(x), net.ints([3, 31, 17]), axis=1),
    "resize": lambda net, x: net.node("Resize", net.relu(x), "", "", net.ints([1, 32, 48, 48])),
    "layer norm": lambda net, x: net.layer_norm(net.linear(x, 64)),
    "heads": heads,
    "two branches": two_branches,
    "recurrent": recurrent,
}


@pytest.mark.parametrize("name", NEEDED_WHOLE)
def test_weights_and_shape_constants_shrink_with_the_sizes(name, tmp_path):
    net = Builder(name)
    net.output(NEEDED_WHOLE[name](net, net.input("x", [1, 32, 24, 24])))
    model = net.model()

    def whole(candidate):
        return ops(candidate) == ops(model) and len(candidate.graph.output) == 1

    reduced = Reduced(model, whole, tmp_path)
    assert reduced.result.bytes_after < 1000
    assert sum(value.size for value in reduced.inputs.values()) <= 64


def test_an_output_that_is_also_read_goes_unless_it_is_needed(tmp_path):
    net = Builder("two outputs")
    net.output(net.node("Tanh", net.output(net.relu(net.input("x", [1, 4])))))
    model, linked = net.model(), chain("Relu", "Tanh")
    assert len(Reduced(model, linked, tmp_path).model.graph.output) == 1
    needed = Reduced(model, lambda m: linked(m) and len(m.graph.output) == 2, tmp_path)
    assert len(needed.model.graph.output) == 2


def test_a_trailing_empty_input_that_is_the_trigger_stays(tmp_path):
    model = residual_network(2, lambda net, x: net.node("LayerNormalization", x, net.weight([16]), ""))
    reduced = Reduced(model, lambda m: any(node.input[-1] == "" for node in nodes(m)), tmp_path)
    assert [len(node.input) for node in nodes(reduced.model)] == [3]


def test_a_small_second_input_becomes_a_constant(tmp_path):
    reduced = Reduced(residual_network(2), chain("Add"), tmp_path)
    assert (len(reduced.inputs), len(reduced.model.graph.initializer)) == (1, 1)


def test_a_large_weight_that_is_needed_moves_out_of_the_model(tmp_path):
    net = Builder("dense")
    net.output(net.linear(net.input("x", [1, 64]), 64))

    def large(model):
        return any(math.prod(shapes(model)[node.input[1]]) >= 64 * 64 for node in only(model, "MatMul"))

    reduced = Reduced(net.model(), large, tmp_path)
    assert reduced.result.bytes_after < 300
    assert sorted(value.shape for value in reduced.inputs.values()) == [(1, 64), (64, 64)]


def test_the_columns_of_an_integer_product_shrink_apart_from_its_depth(tmp_path):
    net = Builder("quantized")
    x = net.input("x", [1, 8], onnx.TensorProto.UINT8)
    net.output(net.node("MatMulInteger", x, net.constant([[1] * 8] * 8, "uint8")))

    def deep(model):
        return any(shapes(model)[node.input[0]][-1] >= 8 for node in only(model, "MatMulInteger"))

    reduced = Reduced(net.model(), deep, tmp_path)
    assert shapes(reduced.model)[nodes(reduced.model)[0].input[1]] == [8, 1]
