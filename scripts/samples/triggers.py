"""The smallest graphs that break real toolchain releases, and a way to hide one inside any model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto

from scripts.samples.builder import Builder


@dataclass(frozen=True)
class Trigger:
    wire: Callable[[Builder, str], str]
    """Adds the trigger's nodes after a float tensor, and returns a float tensor."""
    shape: tuple[int, ...]
    needed: tuple[str, ...]
    """The operators of the smallest model that still fails, in graph order."""
    opset: int = 11
    """The oldest opset that can express it."""
    values: Sequence[float] | None = None
    """Flat input values, if only these fail. Each may be off by 0.25."""


def _transpose_cast_matmul(net: Builder, x: str) -> str:
    swapped = net.transpose(net.node("Cast", x, to=TensorProto.FLOAT16), 1, 0, 2)
    return net.node("MatMul", net.node("Cast", swapped, to=TensorProto.FLOAT), net.weight([8, 5]))


def _layernorm_no_bias(net: Builder, x: str) -> str:
    return net.node("LayerNormalization", x, net.weight([6], centre=1), "")


def _qdq_conv_per_channel(net: Builder, x: str) -> str:
    per_tensor = net.constant(0.02), net.constant(128, np.uint8)
    per_channel = net.constant([0.02, 0.03, 0.05]), net.constant([128] * 3, np.uint8)
    x = net.node("DequantizeLinear", net.node("QuantizeLinear", x, *per_tensor), *per_tensor)
    quantized = net.node("QuantizeLinear", net.conv(x, 3, bias=False), *per_channel, axis=1)
    return net.node("DequantizeLinear", quantized, *per_channel, axis=1)


def _dq_int32_reshape(net: Builder, x: str) -> str:
    stored = net.constant(range(6), np.int32)
    bias = net.node("DequantizeLinear", stored, net.constant(0.25), net.constant(0, np.int32))
    return net.add(x, net.reshape(bias, [2, 3]))


def _int_div_zero(net: Builder, x: str) -> str:
    divisor = net.node("Sub", net.node("Cast", x, to=TensorProto.INT64), net.ints(37))
    return net.node("Cast", net.node("Div", net.ints(100), divisor), to=TensorProto.FLOAT)


def _pad_avgpool(net: Builder, x: str) -> str:
    padded = net.node("Pad", x, net.ints([0, 0, 1, 1, 0, 0, 1, 1]))
    return net.node("AveragePool", padded, kernel_shape=[3, 3])


def _single(op: str, shape: tuple[int, ...], opset: int = 11, **attributes: object) -> Trigger:
    return Trigger(lambda net, x: net.node(op, x, **attributes), shape, (op,), opset)


TRIGGERS: dict[str, Trigger] = {
    # onnxruntime 1.20.1 to 1.32.0: SIGSEGV at load, unless a later fusion also changes the graph.
    "ort_transpose_cast_matmul": Trigger(_transpose_cast_matmul, (3, 1, 8), ("Transpose", "Cast", "MatMul")),
    # onnxruntime 1.15.0 to 1.32.0: SIGSEGV at load, on the trailing empty input name.
    "ort_layernorm_no_bias": Trigger(_layernorm_no_bias, (3, 6), ("LayerNormalization",), opset=17),
    # onnxruntime 1.22.0 to 1.32.0: an error at run from a QLinearConv of its own making.
    "ort_qdq_conv_per_channel": Trigger(
        _qdq_conv_per_channel, (1, 3, 4, 4), ("DequantizeLinear", "Conv", "QuantizeLinear"), opset=13
    ),
    # onnxruntime 1.15.0 to 1.25.1: an error at load, from two nodes that read only constants.
    "ort_dq_int32_reshape": Trigger(_dq_int32_reshape, (2, 3), ("DequantizeLinear", "Reshape"), opset=13),
    # onnxruntime 1.15.0 to 1.22.0: SIGFPE at run.
    "ort_int_div_zero": Trigger(_int_div_zero, (2, 3), ("Div",), values=(3.5, 9.5, 14.5, 37.5, 21.5, 60.5)),
    # onnxruntime 1.20.1: wrong numbers with optimisations on.
    "ort_pad_avgpool": Trigger(_pad_avgpool, (1, 3, 4, 4), ("Pad", "AveragePool")),
    # onnxruntime-qnn 2.7.0 with soc_model=57: SIGSEGV in the emulator, and wrong numbers.
    "qnn_avgpool_segv": _single("AveragePool", (1, 3, 32, 32), kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
    "qnn_avgpool_wrong": _single("AveragePool", (1, 3, 28, 28), kernel_shape=[3, 3], pads=[2, 2, 2, 2]),
    # rknn-toolkit2 2.5.0 for rk3588: SIGABRT in build.
    "rknn_maxpool3d_abort": _single("MaxPool", (1, 3, 32, 32, 32), kernel_shape=[2, 2, 2]),
    # mnn 3.6.1: SIGSEGV in the converter, when the axis is left to its default.
    "mnn_logsoftmax_segv": _single("LogSoftmax", (3, 4, 5), opset=13),
    # mnn 3.6.1: the converter lacks the op, and writes no model.
    "mnn_mish": _single("Mish", (1, 4, 8), opset=18),
}


def standalone(name: str) -> onnx.ModelProto:
    """The trigger by itself, from input `x` to output `y`."""
    trigger = TRIGGERS[name]
    net = Builder(name, opset=max(trigger.opset, 17))
    net.output(trigger.wire(net, net.input("x", trigger.shape)), "y")
    return net.model()


def bury(
    name: str, host: onnx.ModelProto, shapes: Mapping[str, Sequence[int]] | None = None
) -> onnx.ModelProto:
    """A copy of `host` with the trigger in its data flow, about half-way down.

    Part of one activation goes through the trigger, and the mean of the result is added to that activation,
    so the host's outputs depend on it. `shapes` fixes the host's dynamic inputs.
    """
    trigger = TRIGGERS[name]

    def wire(net: Builder, source: str) -> str:
        result = trigger.wire(net, _adapt(net, source, trigger))
        return net.add(source, net.node("ReduceMean", result, keepdims=0))

    return splice(freeze(host, shapes or {}), wire, trigger.opset)


def splice(host: onnx.ModelProto, wire: Callable[[Builder, str], str], opset: int) -> onnx.ModelProto:
    """Send the middle activation of `host` through `wire`, which must keep its shape. This may change `host`."""
    model = _at_least(host, opset)
    position, tensor, shape = _middle_activation(model)
    net = Builder("side", opset=_opset(model))
    with net.scope("side"):
        source = net.input("/side/source", shape)
        net.output(wire(net, source), tensor)
    side, graph = net.model().graph, model.graph
    graph.node[position].output[0] = source
    for offset, node in enumerate(side.node, start=position + 1):
        graph.node.insert(offset, node)
    graph.initializer.extend(side.initializer)
    onnx.checker.check_model(model)
    return model


def freeze(host: onnx.ModelProto, shapes: Mapping[str, Sequence[int]]) -> onnx.ModelProto:
    """A copy of `host` whose inputs have the given sizes."""
    model = onnx.ModelProto()
    model.CopyFrom(host)
    for info in model.graph.input:
        if info.name in shapes:
            for dim, size in zip(info.type.tensor_type.shape.dim, shapes[info.name], strict=True):
                dim.dim_value = size
    for info in model.graph.output:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value < 0:
                dim.Clear()
    return model


def _opset(model: onnx.ModelProto) -> int:
    return next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def _at_least(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    if model.ir_version < 4:
        # IR 3 lists every weight as an input. Kept so in a later IR, they would stop being constants.
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [info for info in model.graph.input if info.name not in weights]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
        model.ir_version = 4
    if _opset(model) < opset:
        model = onnx.version_converter.convert_version(model, opset)
        model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import))
        del model.graph.value_info[:]
    return model


def _middle_activation(model: onnx.ModelProto) -> tuple[int, str, list[int]]:
    """Of the float tensors of known shape that carry input data: the middle one's node, name and shape."""
    types = {v.name: v.type.tensor_type for v in onnx.shape_inference.infer_shapes(model).graph.value_info}
    varying = {info.name for info in model.graph.input} - {t.name for t in model.graph.initializer}
    found = []
    for position, node in enumerate(model.graph.node):
        if node.op_type == "Shape" or varying.isdisjoint(node.input):
            continue
        varying.update(node.output)
        kind = types.get(node.output[0])
        if kind and kind.elem_type == TensorProto.FLOAT:
            shape = [dim.dim_value for dim in kind.shape.dim]
            if shape and min(shape) > 0:
                found.append((position, node.output[0], shape))
    if not found:
        raise ValueError("the host has no inner float tensor of known shape: fix its inputs with `shapes`")
    return found[len(found) // 2]


def _adapt(net: Builder, x: str, trigger: Trigger) -> str:
    """Bring any activation to the trigger's shape, and to within 0.25 of the values that it needs."""
    have, need = math.prod(net.shape(x)), math.prod(trigger.shape)
    x = net.reshape(x, [have])
    if have < need:
        x = net.node("Tile", x, net.ints([math.ceil(need / have)]))
    x = net.node("Tanh", net.node("Slice", x, net.ints([0]), net.ints([need])))
    x = net.add(net.node("Mul", x, net.constant(0.25)), net.constant(trigger.values or 1))
    return net.reshape(x, trigger.shape)
