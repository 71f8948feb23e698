"""Add nodes to a model in a way that holds for any input size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from bisect_nn.graph.candidate import Candidate, Validity
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir.index import label
from bisect_nn.graph.ir.values import Value

NO_OPS = ("Reshape", "Identity", "Max")
"""Optimisers remove an Identity, and accelerators often leave a Reshape to the CPU, which splits the graph."""


class Patch:
    """A set of changes to `model`. `like` is the same graph in the form that has reference values."""

    def __init__(self, model: Candidate, like: Candidate) -> None:
        self.edit, self.like = Edit(model), like
        self.index = model.index
        self.opset = next((e.version for e in model.proto.opset_import if e.domain in ("", "ai.onnx")), 1)
        self.touched: list[str] = []
        """The nodes or outputs that were changed, by the user's names."""
        self._before: dict[int, list[NodeProto]] = {}
        self._after: dict[int, list[NodeProto]] = {}
        self._replaced: set[int] = set()

    def node(self, at: int) -> NodeProto:
        return self.edit.graph.node[at]

    def value(self, name: str) -> Value | None:
        """A tensor's type and shape. Its data may not be loaded."""
        datum = self.like.reference.describe(name)
        return datum if isinstance(datum, Value) else None

    def constant(self, content: Any, dtype: Any) -> str:
        return self.edit.add_constant(self.edit.fresh_name("patch_const"), Value.of(np.array(content, dtype)))

    def make(self, op: str, inputs: Sequence[str], output: str = "", **attributes: Any) -> NodeProto:
        name = self.edit.fresh_name(f"patch_{op}")
        return helper.make_node(
            op, inputs, [output or self.edit.fresh_name(f"{name}_out")], name, **attributes
        )

    def no_op(self, op: str, source: str, target: str, like: Value) -> NodeProto:
        if op == "Reshape":
            # A 0 copies the size of that axis, whatever it is.
            return self.make(op, [source, self.constant([0] * len(like.shape), np.int64)], target)
        return self.make(op, [source] * (2 if op == "Max" else 1), target)

    def twin(self, name: str) -> str:
        """A new tensor, declared as this one is."""
        new, graph = self.edit.fresh_name(f"{name}_patch"), self.edit.graph
        if declared := next((v for v in (*graph.value_info, *graph.output) if v.name == name), None):
            graph.value_info.append(helper.make_value_info(new, declared.type))
        return new

    def insert_before(self, at: int, node: NodeProto) -> None:
        self._before.setdefault(at, []).append(node)

    def insert_after(self, at: int, node: NodeProto) -> None:
        self._after.setdefault(at, []).append(node)

    def replace(self, at: int, nodes: list[NodeProto]) -> None:
        self._replaced.add(at)
        self._before.setdefault(at, []).extend(nodes)
        self.touched.append(label(self.index.nodes[at]))

    def is_replaced(self, at: int) -> bool:
        return at in self._replaced

    def finish(self) -> Candidate | None:
        """Unlike `Edit.finish`, this writes no real shape into the model. None if nothing valid was changed."""
        if not self.touched:
            return None
        edit, source = self.edit, self.edit.source
        edit.replace_nodes(
            {
                at: [
                    *self._before.get(at, ()),
                    *(() if at in self._replaced else [self.node(at)]),
                    *self._after.get(at, ()),
                ]
                for at in {*self._before, *self._after}
            }
        )
        model = Candidate(edit.proto, self.like.samples, source.workspace, renaming=source.renaming)
        return model if source.validity is Validity.REJECTED or model.validity >= source.validity else None
