"""The models of the field cases: bugs from public reports, most of them put inside PP-OCR cls, and real models."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bisect_nn.toolchain.environments import cache_root
from scripts.real_models import MODELS, cached_file, fetch
from scripts.samples import builder, triggers
from scripts.samples.builder import Builder

Wire = Callable[[Builder, str], str]
Sample = dict[str, Any]

# The lengths of dynamic axes, by name, where the benchmark makes inputs of its own.
_LENGTHS = {"N": 4, "sequence_length": 16}


def stored(name: str, build: Callable[[], onnx.ModelProto]) -> Path:
    sources = b"".join(Path(file).read_bytes() for file in (__file__, builder.__file__, triggers.__file__))
    folder = cache_root() / "models" / f"field-{hashlib.sha256(sources).hexdigest()[:10]}"
    return cached_file(folder / f"{name}.onnx", lambda target: onnx.save(build(), target, "protobuf"))


def made_up(model: onnx.ModelProto, seed: int = 0) -> Sample:
    """Inputs for a model that comes without any."""
    random, sample = np.random.RandomState(seed), {}
    for info in model.graph.input:
        kind = info.type.tensor_type
        shape = [_length(dim, axis) for axis, dim in enumerate(kind.shape.dim)]
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        whole = {"sr": 16000, "input_lengths": 16}.get(info.name, 1)
        values = random.uniform(0.1, 1, shape) if dtype.kind == "f" else np.full(shape, whole)
        if info.name == "input_ids":
            values = random.randint(1000, size=shape)
        sample[info.name] = np.asarray(values, dtype)
    return sample


def _length(dim: onnx.TensorShapeProto.Dimension, axis: int) -> int:
    return dim.dim_value if dim.dim_value > 0 else _LENGTHS.get(dim.dim_param, 48 if axis > 1 else 1)


def raw(host: str) -> onnx.ModelProto:
    return onnx.load(fetch(host))


def frozen(host: str) -> onnx.ModelProto:
    return triggers.freeze(raw(host), MODELS[host].shapes)


def _alone(wire: Wire, shape: list[int], opset: int) -> onnx.ModelProto:
    net = Builder("field", opset=opset)
    net.output(wire(net, net.input("x", shape)), "y")
    return net.model()


def _buried(wire: Wire, opset: int = 13) -> onnx.ModelProto:
    return triggers.splice(frozen("ppocr_cls"), wire, opset)


def flipping_slice() -> onnx.ModelProto:
    def wire(net: Builder, x: str) -> str:
        return net.node("Slice", x, *(net.ints([each]) for each in (-1, -(2**31), 3, -1)))

    return _alone(wire, [1, 3, 8, 8], 11)


def slice_of_broadcast() -> onnx.ModelProto:
    """Drop the first token after adding a bias to all of them."""

    def wire(net: Builder, x: str) -> str:
        biased = net.add(net.reshape(x, [1, 48, 4]), net.weight([1, 1, 4]))
        return net.node("Slice", biased, net.ints([1]), net.ints([48]), net.ints([1]))

    return _alone(wire, [1, 3, 8, 8], 13)


def loop_with_weights() -> onnx.ModelProto:
    def wire(net: Builder, x: str) -> str:
        step = Builder("step", opset=13)
        with step.scope("step"):
            step.input("turn", [], onnx.TensorProto.INT64)
            step.output(step.node("Identity", step.input("going", [], onnx.TensorProto.BOOL)))
            state = step.input("state", net.shape(x))
            step.output(step.add(state, step.node("Tanh", step.linear(state, net.shape(x)[-1]))))
        looped = net.node("Loop", net.ints(3), net.constant(True, bool), x, body=step.model().graph)
        # Shape inference does not follow a shape through a Loop.
        return net.reshape(looped, net.shape(x))

    return _buried(wire)


def stale_batch() -> onnx.ModelProto:
    """The batch was made dynamic afterwards, and `value_info` still says 1."""
    stale: list[onnx.ValueInfoProto] = []

    def wire(net: Builder, x: str) -> str:
        mean = net.node("ReduceMean", x, axes=[0])
        gain = net.node("Cos", mean)
        scaled = net.node("Mul", x, gain)
        stale.extend(helper.make_tensor_value_info(name, 1, net.shape(x)) for name in (mean, gain, scaled))
        return net.node("Sin", scaled)

    model = _buried(wire)
    model.graph.value_info.extend(stale)
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param = "N"
    return model


def large_constant_tile() -> onnx.ModelProto:
    """Folded, the Tile's 1 KB become 134 MB."""

    def wire(net: Builder, x: str) -> str:
        tiled = net.node("Tile", net.weight([1, 1, 16, 16]), net.ints([1, 32, 64, 64]))
        scaled = net.node("Mul", tiled, net.node("ReduceMean", x, keepdims=0))
        return net.add(x, net.node("ReduceMax", scaled, keepdims=0))

    return _buried(wire)


def layer_norm_with_3d_gain() -> onnx.ModelProto:
    def wire(net: Builder, x: str) -> str:
        shape = net.shape(x)
        tokens = net.reshape(x, shape[1:])
        summed = net.add(tokens, net.node("MatMul", tokens, net.weight([shape[-1]] * 2)))
        gain, bias = net.weight([1, 1, shape[-1]], centre=1), net.weight([1, 1, shape[-1]])
        return net.reshape(net.node("LayerNormalization", summed, gain, bias, axis=-1), shape)

    return _buried(wire, 17)


def scatter_with_repeated_rows() -> onnx.ModelProto:
    """With half as many updates, onnxruntime would not share them among threads."""

    def wire(net: Builder, x: str) -> str:
        rows = net.constant(np.random.RandomState(0).randint(0, 4, (160 * 160, 1)), np.int64, "rows")
        sums = net.constant(np.zeros((4, 16)))
        return net.node("ScatterND", sums, rows, net.reshape(x, [-1, 16]), reduction="add")

    return _alone(wire, [1, 16, 160, 160], 16)


def constant_cubic_resize() -> onnx.ModelProto:
    """A position table is resized to the image."""

    def wire(net: Builder, x: str) -> str:
        table = net.weight([1, 64, 8, 8])
        return net.add(x, net.node("Resize", table, "", "", net.ints(net.shape(x)), mode="cubic"))

    return _alone(wire, [1, 64, 56, 56], 18)


def data_dependent_rows() -> onnx.ModelProto:
    """The number of rows that a MatMul gets differs from one sample to the next."""

    def wire(net: Builder, x: str) -> str:
        rows = net.reshape(x, [-1, 3])
        scores = net.node("ReduceMax", rows, axes=[1], keepdims=0)
        kept = net.node("Compress", rows, net.node("Greater", scores, net.node("ReduceMean", scores)), axis=0)
        return net.add(x, net.node("ReduceMean", net.node("MatMul", kept, net.weight([3, 2]))))

    return _buried(wire)


def passed_through_state() -> onnx.ModelProto:
    """Two inputs go straight to outputs, as the unused state of a streaming model does."""
    model = frozen("ppocr_cls")
    for state in ("hidden", "cell"):
        model.graph.input.append(helper.make_tensor_value_info(state, 1, [1, 8]))
        model.graph.node.append(helper.make_node("Identity", [state], [f"next_{state}"]))
        model.graph.output.append(helper.make_tensor_value_info(f"next_{state}", 1, [1, 8]))
    return model


def zero_pad_before_max_pool() -> onnx.ModelProto:
    def wire(net: Builder, x: str) -> str:
        # Most values are made negative, or the Softmax at the end would hide the difference.
        padded = net.node("Pad", net.node("Sub", x, net.constant(4)), net.ints([0, 0, 1, 1] * 2))
        return net.add(net.node("MaxPool", padded, kernel_shape=[3, 3]), net.constant(4))

    return _buried(wire)
