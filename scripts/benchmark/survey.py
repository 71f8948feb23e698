"""The patterns of each kind that a real model has, for a seed to choose from."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from onnx import NodeProto

from scripts.benchmark.patterns import Pattern, attribute_numbers, descendants
from scripts.benchmark.view import View, walk

_FAR = 6
_FLOAT = 1


class Survey:
    """Only nodes that work on the model's data count, and none that computes a weight or a shape."""

    def __init__(self, view: View) -> None:
        self.view, varying = view, set(view.inputs)
        self.nodes: list[NodeProto] = []
        for node in view.nodes:
            if node.op_type == "If" or (node.op_type != "Shape" and not varying.isdisjoint(node.input)):
                varying.update(node.output)
                self.nodes.append(node)
        self._varying = varying
        self.ops = sorted({node.op_type for node in self.nodes})

    def feeders(self, node: NodeProto) -> list[NodeProto]:
        found = {one.output[0]: one for one in self.view.feeders(node) if one.output[0] in self._varying}
        return list(found.values())

    def inner_inputs(self, node: NodeProto) -> list[str]:
        """The tensors of a known rank that it reads from other nodes."""
        made = (name for feeder in self.feeders(node) for name in feeder.output)
        return [name for name in made if name in node.input and self.view.shape(name)]

    def single_ops(self) -> Iterator[Pattern]:
        for node in self.nodes:
            settings = attribute_numbers(node).items()
            yield from (Pattern("attribute", [node.op_type], numbers, name) for name, numbers in settings)
            if not settings:
                yield Pattern("chain", [node.op_type])

    def dimensions(self) -> Iterator[Pattern]:
        for node in (node for node in self.nodes if node.input[0] in self._varying):
            sizes = enumerate(self.view.shape(node.input[0]))
            yield from (
                Pattern("dimension", [node.op_type], [axis, size]) for axis, size in sizes if size > 1
            )

    def size_limits(self) -> Iterator[Pattern]:
        """Only the largest nodes of an op are over its limit."""
        for op in self.ops:
            sizes = sorted({self.view.elements(node.output[0]) for node in self.nodes if node.op_type == op})
            if len(sizes) > 2:
                yield Pattern("larger", [op], [(sizes[-2] + sizes[-1]) // 2])

    def memory_limits(self) -> Iterator[Pattern]:
        """No tensor is over the limit, but the input and the output of one node are. That takes three nodes."""
        elements = self.view.elements
        largest = max(elements(node.output[0]) for node in self.nodes)
        read = {name for node in self.nodes for name in node.input}
        inner = (node for node in self.nodes if node.output[0] in read)
        most = max(
            elements(node.output[0]) + elements(one.output[0]) for node in inner for one in self.feeders(node)
        )
        for share in (0.25, 0.5, 0.75) if most > 1.5 * largest else ():
            yield Pattern("live memory", [], [int(largest + share * (most - largest))])

    def chains(self, *lengths: int) -> Iterator[Pattern]:
        found = [[node] for node in self.nodes]
        for length in range(1, max(lengths) + 1):
            if length in lengths:
                yield from (Pattern("chain", [node.op_type for node in chain]) for chain in found)
            found = [[feeder, *chain] for chain in found for feeder in self.feeders(chain[0])]

    def fan_ins(self) -> Iterator[Pattern]:
        for node in self.nodes:
            if 1 < len(feeders := self.feeders(node)) <= 4:
                yield Pattern("fan in", [*sorted(feeder.op_type for feeder in feeders), node.op_type])

    def counts(self) -> Iterator[Pattern]:
        """Some nodes of one op, as when a table of fixed size is full."""
        for op, count in sorted(Counter(node.op_type for node in self.nodes).items()):
            yield from (Pattern("anywhere", [op] * least) for least in (2, 3) if count >= least)

    def far_pairs(self) -> Iterator[Pattern]:
        for pair in itertools.combinations(self.ops, 2):
            if pair not in self._near and pair[::-1] not in self._near:
                yield Pattern("anywhere", list(pair))

    def paths(self) -> Iterator[Pattern]:
        """Both ends take any float tensor of one rank, so the smallest model has the two wired together."""
        for first in self.ops:
            starts = [node for node in self.nodes if node.op_type == first]
            ranks = {self._rank(node.output[0]) for node in starts}
            for node in descendants(self.view, starts):
                is_far = (first, node.op_type) not in self._near and node.op_type != first
                if is_far and ranks == {self._rank(node.input[0])} != {0}:
                    yield Pattern("path", [first, node.op_type])

    def nested(self, *lengths: int) -> Iterator[Pattern]:
        outer = {node.op_type for node in self.view.graph.node}
        return (one for one in self.chains(*lengths) if outer.isdisjoint(one.ops))

    def in_branches(self) -> Iterator[Pattern]:
        bodies = (body.g for node in self.view.all("If") for body in node.attribute)
        inside = {node.op_type for body in bodies for node in walk(body)}
        return (Pattern("in a branch", [op]) for op in self.ops if op in inside and op != "If")

    def _rank(self, tensor: str) -> int:
        return len(self.view.shape(tensor)) if self.view.element_type(tensor) == _FLOAT else 0

    @cached_property
    def _near(self) -> set[tuple[str, str]]:
        """The pairs of ops of which the second is somewhere fewer than `_FAR` edges below the first."""
        above: dict[str, list[set[str]]] = {}
        found: set[tuple[str, str]] = set()
        for node in self.nodes:
            feeders = [above[one.output[0]] for one in self.feeders(node) if one.output[0] in above]
            levels = [set().union(*(one[depth] for one in feeders)) for depth in range(_FAR - 1)]
            above[node.output[0]] = [{node.op_type}, *levels]
            found.update((op, node.op_type) for level in levels for op in level)
        return found
