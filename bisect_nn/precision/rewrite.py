"""Put further nodes into a copy of a model, which only the reference runs."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from bisect_nn.graph.edit.editing import retain
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.schemas import standard_opset
from bisect_nn.graph.ir.types import kind_of

CONTRIB = "com.microsoft"
"""The domain of onnxruntime's own ops. Its QuantizeLinear takes every type and axis at any opset."""
CLIP_WITH_INPUTS = 11
"""The opset from which Clip takes its limits as inputs."""
_PREFIX = "nnbisect:simulation:"


class Rewrite:
    """The copy declares no shapes, because the user's may be stale."""

    def __init__(self, source: ModelProto) -> None:
        self._proto = ModelProto.FromString(source.SerializeToString())
        self._proto.ir_version = 10
        self.index = Index(self._proto.graph)
        self._added: list[NodeProto] = []
        self._replaced: dict[str, str] = {}
        self._numbers = itertools.count()

    def op(self, op_type: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name."""
        self._added.append(helper.make_node(op_type, inputs, [self._fresh()], domain=domain, **attributes))
        return self._added[-1].output[0]

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        self._proto.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), self._fresh()))
        return self._proto.graph.initializer[-1].name

    def input(self, onnx_type: int) -> str:
        self._proto.graph.input.append(helper.make_tensor_value_info(self._fresh(), onnx_type, None))
        return self._proto.graph.input[-1].name

    def clip(self, tensor: str, low: float, high: float) -> str:
        if standard_opset(self._proto) < CLIP_WITH_INPUTS:
            return self.op("Clip", tensor, min=low, max=high)
        return self.op("Clip", tensor, self.constant(low), self.constant(high))

    def noise(self, like: str, amplitude: float) -> str:
        """Float32 values within plus and minus `amplitude`. Each inference draws others, from a fixed seed."""
        seed = float(next(self._numbers))
        return self.op(
            "RandomUniformLike", like, dtype=TensorProto.FLOAT, low=-amplitude, high=amplitude, seed=seed
        )

    def in_float32(self, tensor: str, dtype: np.dtype[Any], change: Callable[[str], str]) -> str:
        """Apply to a tensor of any float type what is written for float32."""
        if dtype == np.float32:
            return change(tensor)
        changed = change(self.op("Cast", tensor, to=TensorProto.FLOAT))
        return self.op("Cast", changed, to=helper.np_dtype_to_tensor_dtype(dtype))

    def if_set(self, switch: str, tensor: str, change: Callable[[str], str]) -> str:
        """The changed tensor if the boolean `switch` is true, and else the tensor as it is."""
        on, off = (self._branch(tensor, one) for one in (change, lambda name: self.op("Identity", name)))
        return self.op("If", switch, then_branch=on, else_branch=off)

    def latest(self, tensor: str) -> str:
        """What stands for one of the source's tensors by now."""
        return self._replaced.get(tensor, tensor)

    def replace(self, tensor: str, change: Callable[[str], str]) -> None:
        """Make the source's nodes read a changed form of this tensor."""
        self._replaced[tensor] = change(self.latest(tensor))

    def finish(self, outputs: Iterable[str]) -> ModelProto:
        """The model with these outputs, under the names that `latest` gives them."""
        proto, graph = self._proto, self._proto.graph
        for node in graph.node:
            walk.rename_in_node(node, self._replaced, outputs=False)
            node.ClearField("name")  # onnxruntime refuses repeated names.
        graph.node.extend(self._added)
        retain(graph.input, lambda value: value.name not in self.index.constants)
        for value in graph.input:
            if kind_of(value.type) == "tensor":
                value.type.tensor_type.ClearField("shape")
        del graph.value_info[:], graph.output[:]
        for name in dict.fromkeys(map(self.latest, outputs)):
            graph.output.add(name=name)
        if all(entry.domain != CONTRIB for entry in proto.opset_import):
            proto.opset_import.add(domain=CONTRIB, version=1)
        return proto

    def _branch(self, tensor: str, change: Callable[[str], str]) -> GraphProto:
        outer, self._added = self._added, []
        result = change(tensor)
        nodes, self._added = self._added, outer
        branch = helper.make_graph(nodes, self._fresh(), [], [])
        branch.output.add(name=result)
        return branch

    def _fresh(self) -> str:
        return f"{_PREFIX}{next(self._numbers)}"
