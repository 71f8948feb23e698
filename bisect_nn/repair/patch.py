"""Change a model's nodes, and leave its inputs, outputs and dynamic shapes as they are."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper

from bisect_nn.graph.candidate import Candidate, Validity
from bisect_nn.graph.edit.editing import Edit, retain
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index, label
from bisect_nn.graph.ir.schemas import standard_opset
from bisect_nn.graph.ir.values import Value
from bisect_nn.repair.fixed_tensors import FixedTensors
from bisect_nn.repair.step import Edited

NO_OPS = ("Reshape", "Identity", "Max")
"""Optimisers remove an Identity, and accelerators often leave a Reshape to the CPU, which splits the graph."""


class Patch:
    """A set of changes to `model`. Its nodes keep their positions until `finish`."""

    def __init__(self, model: Candidate) -> None:
        self.model, self.edit, self.index = model, Edit(model), model.index
        self.opset = standard_opset(model.proto)
        self.touched: list[str] = []
        """The nodes or outputs that were changed, by the user's names."""
        self._before: dict[int, list[NodeProto]] = {}
        self._after: dict[int, list[NodeProto]] = {}
        self._replaced: set[int] = set()

    @cached_property
    def fixed(self) -> FixedTensors:
        return FixedTensors(self.model)

    def node(self, at: int) -> NodeProto:
        return self.edit.graph.node[at]

    def value(self, name: str) -> Value | None:
        """A tensor's type and shape. Its data may not be loaded."""
        datum = self.model.reference.describe(name)
        return datum if isinstance(datum, Value) else None

    def constant(self, content: Any, dtype: Any, stem: str) -> str:
        name = self.edit.fresh_name(f"{stem}_patch_const")
        return self.edit.add_constant(name, Value.of(np.array(content, dtype)))

    def make(self, op: str, inputs: Sequence[str], stem: str, count: int = 1, **attributes: Any) -> NodeProto:
        """A node with `count` outputs. Its names follow `stem`, so that other steps do not change them."""
        name = self.edit.fresh_name(f"{stem}_patch_{op}")
        outputs = [self.edit.fresh_name(f"{name}_out") for _ in range(count)]
        return helper.make_node(op, inputs, outputs, name, **attributes)

    def no_op(self, op: str, source: str, target: str, like: Value) -> NodeProto:
        # In a Reshape, a 0 copies the size of that axis, whatever it is.
        shape = [self.constant([0] * len(like.shape), np.int64, target)] if op == "Reshape" else []
        node = self.make(op, [source, *shape, *[source] * (op == "Max")], target)
        node.output[0] = target
        return node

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

    def replace(self, at: int, nodes: Sequence[NodeProto]) -> None:
        self._replaced.add(at)
        self._before.setdefault(at, []).extend(nodes)
        self.touched.append(label(self.index.nodes[at]))

    def is_replaced(self, at: int) -> bool:
        return at in self._replaced

    def finish(self, narrows: str = "", approximates: bool = False) -> Edited | None:
        """Unlike `Edit.finish`, this writes no real shape into the model. None if nothing valid was changed."""
        if not self.touched:
            return None
        self.edit.replace_nodes(
            {
                at: [
                    *self._before.get(at, ()),
                    *(() if at in self._replaced else [self.node(at)]),
                    *self._after.get(at, ()),
                ]
                for at in {*self._before, *self._after}
            }
        )
        self._drop_unread()
        model = succeeding(self.model, self.edit.proto)
        return Edited(model, list(dict.fromkeys(self.touched)), {}, narrows, approximates) if model else None

    def _drop_unread(self) -> None:
        """Remove what the changes have left unread. What was unread before stays."""
        graph, old = self.edit.graph, self.index
        index = Index(graph)
        idle = {*old.producer, *old.constants} - {*old.consumers, *old.outputs}
        needed = {*index.outputs, *(name for name in idle if name in index.constants)}
        needed.update(name for names in old.writes if idle.issuperset(names) for name in names)
        for at in reversed(index.units):
            if not needed.isdisjoint(index.writes[at]):
                needed.update(index.reads[at], index.writes[at])
        retain(graph.node, lambda node: not needed.isdisjoint(node.output))
        retain(graph.initializer, lambda tensor: tensor.name in needed)
        retain(graph.sparse_initializer, lambda sparse: sparse.values.name in needed)
        retain(graph.input, lambda value: value.name in needed or value.name in old.inputs)
        defined = set(walk.defined_in(graph))
        retain(graph.value_info, lambda value: value.name in defined)


def succeeding(model: Candidate, proto: ModelProto) -> Candidate | None:
    """A model with the samples of the one that it was made from, or None if it is less valid than that."""
    new = Candidate(proto, model.samples, model.workspace, renaming=model.renaming)
    is_valid = model.validity is Validity.REJECTED or new.validity >= model.validity
    return new if is_valid and new.index.units else None
