"""Real models with the changes that some cases need, kept in the cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import onnx

from bisect_nn.toolchain.environments import cache_root
from scripts.real_models import MODELS, cached_file, fetch
from scripts.samples import builder, triggers


def buried(trigger: str, host: str) -> Path:
    """A real model, its input shapes fixed, with a real trigger in the middle."""
    return _derived(
        f"{trigger}-in-{host}", host, lambda model: triggers.bury(trigger, model, MODELS[host].shapes)
    )


def frozen(host: str) -> Path:
    """A real model with its input shapes fixed."""
    return _derived(f"{host}-frozen", host, lambda model: triggers.freeze(model, MODELS[host].shapes))


def with_output(tensor: str, host: str) -> Path:
    """A real model, its input shapes fixed, in which this tensor is an output too."""

    def change(model: onnx.ModelProto) -> onnx.ModelProto:
        model = triggers.freeze(model, MODELS[host].shapes)
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
        model.graph.output.extend(info for info in inferred if info.name == tensor)
        return model

    return _derived(f"{host}-with-{hashlib.sha256(tensor.encode()).hexdigest()[:10]}", host, change)


def with_inner_output(host: str) -> Path:
    """A real model in which the input of the middle Conv is an output too."""

    def change(model: onnx.ModelProto) -> onnx.ModelProto:
        model.graph.output.append(_conv_inputs(model, 0.5)[0])
        return model

    return _derived(f"{host}-inner-output", host, change)


def with_heads(host: str) -> Path:
    """A real model with three more heads. The middle one has a single channel."""

    def change(model: onnx.ModelProto) -> onnx.ModelProto:
        net = builder.Builder("heads", opset=model.opset_import[0].version)
        for channels, info in zip((4, 1, 2), _conv_inputs(model, 0.25, 0.5, 0.75), strict=True):
            x = net.input(info.name, [dim.dim_value for dim in info.type.tensor_type.shape.dim])
            with net.scope(f"head.{channels}"):
                net.output(net.node("Sigmoid", net.conv(net.relu(net.conv(x, 8, kernel=3)), channels)))
        heads, graph = net.model().graph, model.graph
        graph.node.extend(heads.node)
        graph.output.extend(heads.output)
        graph.initializer.extend(heads.initializer)
        if model.ir_version < 4:
            describe = onnx.helper.make_tensor_value_info
            graph.input.extend(describe(each.name, each.data_type, each.dims) for each in heads.initializer)
        return model

    return _derived(f"{host}-heads", host, change)


def _conv_inputs(model: onnx.ModelProto, *depths: float) -> list[onnx.ValueInfoProto]:
    types = {info.name: info for info in onnx.shape_inference.infer_shapes(model).graph.value_info}
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    return [types[convs[int(depth * len(convs))].input[0]] for depth in depths]


def _derived(name: str, host: str, change: Callable[[onnx.ModelProto], onnx.ModelProto]) -> Path:
    def write(target: Path) -> None:
        model = change(onnx.load(fetch(host)))
        onnx.checker.check_model(model)
        target.write_bytes(model.SerializeToString())

    sources = b"".join(Path(file).read_bytes() for file in (__file__, builder.__file__, triggers.__file__))
    return cached_file(
        cache_root() / "models" / hashlib.sha256(sources).hexdigest()[:10] / f"{name}.onnx", write
    )
