"""A model as the planted toolchain sees it: operators, edges, shapes and values, but no names."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from onnx.onnx_cpp2py_export import checker, shape_inference
from onnx.onnx_ml_pb2 import GraphProto, ModelProto, NodeProto, TypeProto

from scripts.benchmark.trace import Check


def walk(graph: GraphProto) -> Iterator[NodeProto]:
    """Every node but the Constants, those in branch and loop bodies included."""
    for node in graph.node:
        if node.op_type != "Constant":
            yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk(attribute.g)


def ints(node: NodeProto, attribute: str) -> list[int]:
    return next((list(each.ints) for each in node.attribute if each.name == attribute), [])


class View:
    def __init__(self, path: Path, inputs: Path | None = None) -> None:
        self._path, self._inputs = path, inputs
        self._model = ModelProto.FromString(path.read_bytes())
        self.graph = self._model.graph
        self.nodes = list(walk(self.graph))
        self.inputs = {info.name for info in self.graph.input} - {t.name for t in self.graph.initializer}
        self.outputs = {info.name for info in self.graph.output}
        self._producers = {name: node for node in self.nodes for name in node.output if name}

    def all(self, op: str) -> list[NodeProto]:
        return [node for node in self.nodes if node.op_type == op]

    def feeders(self, node: NodeProto) -> list[NodeProto]:
        """The nodes that make this node's inputs."""
        return [self._producers[name] for name in dict.fromkeys(node.input) if name in self._producers]

    def shape(self, tensor: str) -> list[int]:
        """Unknown sizes are 0, and an unknown rank is empty."""
        return self._shapes.get(tensor, [])

    def elements(self, tensor: str) -> int:
        return math.prod(self.shape(tensor))

    def element_type(self, tensor: str) -> int:
        """0 if it is unknown."""
        return self._types[tensor].elem_type if tensor in self._types else 0

    @cached_property
    def _types(self) -> dict[str, TypeProto.Tensor]:
        inferred = shape_inference.infer_shapes(self._model.SerializeToString(), False, False, False)
        graph = ModelProto.FromString(inferred).graph
        return {info.name: info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)}

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        return {tensor.name: list(tensor.dims) for tensor in self.graph.initializer} | {
            name: [max(dim.dim_value, 0) for dim in declared.shape.dim]
            for name, declared in self._types.items()
        }

    def values(self, tensors: list[str]) -> list[Any]:
        """Run the model on the inputs that came with it."""
        import onnxruntime

        from scripts.benchmark.run_ort import feeds

        probe = ModelProto()
        probe.CopyFrom(self._model)
        for name in sorted(set(tensors) - self.outputs):
            probe.graph.output.add(name=name)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self._path.parent)
        )
        session = onnxruntime.InferenceSession(probe.SerializeToString(), options)
        return list(session.run(tensors, feeds(session, self._inputs)))

    def external_files(self) -> set[Path]:
        tensors = [*self.graph.initializer, *(a.t for node in self.graph.node for a in node.attribute)]
        entries = [entry for tensor in tensors for entry in tensor.external_data]
        return {self._path.parent / entry.value for entry in entries if entry.key == "location"}

    def bytes(self) -> int:
        return sum(path.stat().st_size for path in (self._path, *self.external_files()))

    def check(self) -> Check:
        try:
            checker.check_model_path(str(self._path), True, False, False)
        except checker.ValidationError:
            return Check.INVALID
        except shape_inference.InferenceError:
            return Check.ILL_SHAPED
        return Check.VALID
