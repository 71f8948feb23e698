"""The producer and the consumers of each tensor in one graph."""

import heapq
from collections import defaultdict
from functools import cached_property

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from bisect_nn.errors import InputError
from bisect_nn.graph.ir import walk

RANDOM_OPS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
)


def label(node: NodeProto) -> str:
    """The name to show for a node: its own, or else its first output's."""
    return node.name or next((name for name in node.output if name), node.op_type)


class Index:
    """Identifies nodes by their position in the graph, which need not be in topological order."""

    def __init__(self, graph: GraphProto) -> None:
        self.graph = graph
        self.nodes = list(graph.node)
        self.reads = [walk.reads(node) for node in self.nodes]
        self.writes = [tuple(name for name in node.output if name) for node in self.nodes]
        self.producer = {name: at for at, names in enumerate(self.writes) for name in names}
        consumers = defaultdict(list)
        for at, names in enumerate(self.reads):
            for name in names:
                consumers[name].append(at)
        self.consumers: dict[str, list[int]] = dict(consumers)
        self.initializers: dict[str, TensorProto] = {tensor.name: tensor for tensor in graph.initializer}
        self.sparse = {sparse.values.name: sparse for sparse in graph.sparse_initializer}
        self.constant_nodes = {at for at, node in enumerate(self.nodes) if walk.is_constant(node)}
        self.constants = {*self.initializers, *self.sparse}
        self.constants.update(name for at in self.constant_nodes for name in self.writes[at])
        self.inputs: dict[str, ValueInfoProto] = {
            v.name: v for v in graph.input if v.name not in self.constants
        }
        self.outputs: dict[str, ValueInfoProto] = {value.name: value for value in graph.output}

    def parents(self, at: int) -> list[int]:
        """The nodes, `Constant` aside, whose outputs this one reads."""
        made = (self.producer.get(name) for name in self.reads[at] if name not in self.constants)
        return list(dict.fromkeys(parent for parent in made if parent is not None))

    def children(self, at: int) -> list[int]:
        return list(
            dict.fromkeys(child for name in self.writes[at] for child in self.consumers.get(name, ()))
        )

    @property
    def dangling(self) -> set[str]:
        """Outputs that nothing makes, which only an invalid model has."""
        return set(self.outputs) - {*self.producer, *self.constants, *self.inputs}

    @cached_property
    def units(self) -> list[int]:
        """The nodes that a search may remove, in topological order and otherwise in the file's."""
        waiting = {
            at: len(self.parents(at)) for at in range(len(self.nodes)) if at not in self.constant_nodes
        }
        ready = [at for at, count in waiting.items() if not count]
        order = []
        while ready:
            order.append(at := heapq.heappop(ready))
            for child in self.children(at):
                waiting[child] -= 1
                if not waiting[child]:
                    heapq.heappush(ready, child)
        if len(order) < len(waiting):
            raise InputError(f"the graph has a cycle through node {label(self._on_cycle(waiting))!r}")
        return order

    @cached_property
    def folded(self) -> set[str]:
        """The tensors that are constant, or computed from constants and shapes alone."""
        fixed = set(self.constants)
        for at in self.units:
            op = self.nodes[at].op_type
            if op in ("Shape", "Size") or (op not in RANDOM_OPS and fixed.issuperset(self.reads[at])):
                fixed.update(self.writes[at])
        return fixed

    def folding(self, name: str) -> set[int]:
        """The nodes that compute a folded tensor, back to its constants and to the nodes that read shapes."""
        found, pending = set(), [name]
        while pending:
            at = self.producer.get(pending.pop())
            if at is not None and at not in found and at not in self.constant_nodes:
                found.add(at)
                pending += () if self.nodes[at].op_type in ("Shape", "Size") else self.reads[at]
        return found

    def _on_cycle(self, waiting: dict[int, int]) -> NodeProto:
        at, seen = next(at for at, count in waiting.items() if count > 0), set()
        while at not in seen:
            seen.add(at)
            at = next((parent for parent in self.parents(at) if waiting[parent] > 0), at)
        return self.nodes[at]
