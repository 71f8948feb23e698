"""A model with its inputs, read with onnx alone: what it declares, and what it really holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, numpy_helper

from scripts.field.models import Sample

Dims = list[int | str | None]
"""For each axis a number, a symbol, or nothing."""


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for entry in node.attribute:
            if entry.HasField("g"):
                yield from graphs(entry.g)


@dataclass(frozen=True)
class Subject:
    model: ModelProto
    sample: Sample

    @cached_property
    def graphs(self) -> list[GraphProto]:
        return list(graphs(self.model.graph))

    @cached_property
    def nodes(self) -> list[NodeProto]:
        """Those in bodies count, and Constants do not."""
        return [node for graph in self.graphs for node in graph.node if node.op_type != "Constant"]

    @cached_property
    def constants(self) -> dict[str, Any]:
        found = {
            each.name: numpy_helper.to_array(each) for graph in self.graphs for each in graph.initializer
        }
        for node in (node for graph in self.graphs for node in graph.node if node.op_type == "Constant"):
            value = onnx.helper.get_attribute_value(node.attribute[0])
            found[node.output[0]] = (
                numpy_helper.to_array(value) if node.attribute[0].t.data_type else np.array(value)
            )
        return found

    @cached_property
    def leaves(self) -> dict[str, Any]:
        return self.sample | self.constants

    @cached_property
    def tensors(self) -> set[str]:
        made = {name for node in self.nodes for name in node.output}
        return made | set(self.leaves) | {info.name for graph in self.graphs for info in graph.input}

    @cached_property
    def outputs(self) -> list[str]:
        return [info.name for graph in self.graphs for info in graph.output]

    @cached_property
    def declared(self) -> dict[str, Dims]:
        return _shapes(self.model)

    @cached_property
    def actual(self) -> dict[str, Dims]:
        """The shapes that follow from the inputs, as far as inference can tell without any declaration."""
        bare = ModelProto.FromString(self.model.SerializeToString())
        for graph in graphs(bare.graph):
            del graph.value_info[:]
            for info in (*graph.input, *graph.output):
                if info.type.HasField("tensor_type"):
                    info.type.tensor_type.ClearField("shape")
        # As constants, the inputs also tell inference the value of a shape that is fed.
        fed = {name: array for name, array in self.sample.items() if name not in self.constants}
        del bare.graph.input[:]
        bare.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in fed.items())
        bare.ir_version = max(bare.ir_version, 4)
        inferred = _shapes(onnx.shape_inference.infer_shapes(bare, data_prop=True))
        return inferred | {name: list(array.shape) for name, array in self.leaves.items()}

    def forms(self, tensor: str) -> list[str]:
        """How each axis of a declared tensor is declared."""
        declared, actual = self.declared[tensor], self.actual.get(tensor)
        if actual is not None and len(actual) != len(declared):
            return ["stale"] * max(len(declared), 1)
        return [_form(dim, actual[axis] if actual else None) for axis, dim in enumerate(declared)]


def _form(declared: int | str | None, actual: int | str | None) -> str:
    if not isinstance(declared, int):
        return "symbolic" if declared else "unknown"
    if declared < 0:
        return "negative"
    return "stale" if isinstance(actual, int) and actual != declared else "static"


def _shapes(model: ModelProto) -> dict[str, Dims]:
    return {
        info.name: [
            dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
            for dim in info.type.tensor_type.shape.dim
        ]
        for graph in graphs(model.graph)
        for info in (*graph.value_info, *graph.input, *graph.output)
        if info.type.tensor_type.HasField("shape")
    }
