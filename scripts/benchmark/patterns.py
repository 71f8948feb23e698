"""What a generated fault looks for. A pattern is plain data, so that it can go on the toolchain's command line."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx.onnx_ml_pb2 import NodeProto

from scripts.benchmark.view import View, walk


@dataclass(frozen=True)
class Pattern:
    rule: str
    """The name of one of the functions in `_RULES`."""
    ops: list[str]
    """The last is the op of the node to blame."""
    numbers: list[int] = field(default_factory=list)
    attribute: str = ""

    def find(self, view: View) -> NodeProto | None:
        return next(_RULES[self.rule](view, self), None)


def attribute_numbers(node: NodeProto) -> dict[str, list[int]]:
    """The attributes that hold whole numbers."""
    return {
        each.name: list(each.ints) or [each.i] for each in node.attribute if each.ints or each.HasField("i")
    }


def descendants(view: View, sources: list[NodeProto]) -> list[NodeProto]:
    below = {name for node in sources for name in node.output}
    found = []
    for node in view.nodes:
        if not below.isdisjoint(node.input):
            below.update(node.output)
            found.append(node)
    return found


def _last(view: View, pattern: Pattern) -> list[NodeProto]:
    return view.all(pattern.ops[-1])


def _attribute(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    return (n for n in _last(view, pattern) if attribute_numbers(n).get(pattern.attribute) == pattern.numbers)


def _dimension(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    axis, size = pattern.numbers
    return (node for node in _last(view, pattern) if view.shape(node.input[0])[axis : axis + 1] == [size])


def _larger(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    return (node for node in _last(view, pattern) if view.elements(node.output[0]) > pattern.numbers[0])


def _chain(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    def ends(node: NodeProto, ops: list[str]) -> bool:
        return node.op_type == ops[-1] and (
            len(ops) == 1 or any(ends(n, ops[:-1]) for n in view.feeders(node))
        )

    return (node for node in view.nodes if ends(node, pattern.ops))


def _fan_in(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    for node in _last(view, pattern):
        feeders = {feeder.output[0]: feeder.op_type for feeder in view.feeders(node)}
        if not Counter(pattern.ops[:-1]) - Counter(feeders.values()):
            yield node


def _reads_output(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    made = view.outputs.intersection(name for node in view.nodes for name in node.output)
    return (node for node in _last(view, pattern) if not made.isdisjoint(node.input))


def _reads_input(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    return (node for node in _last(view, pattern) if not view.inputs.isdisjoint(node.input))


def _value(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    nodes = _last(view, pattern)
    values = view.values([node.input[0] for node in nodes]) if nodes else []
    return (
        node for node, value in zip(nodes, values, strict=True) if (abs(value) > pattern.numbers[0]).any()
    )


def _live_memory(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    """Too many inner activations at once, each live from the node that makes it to its last reader."""
    last_read = {name: index for index, node in enumerate(view.nodes) for name in node.input}
    varying = set(view.inputs)
    live: list[str] = []
    for index, node in enumerate(view.nodes):
        if not varying.isdisjoint(node.input):
            varying.update(node.output)
            live = [name for name in (*live, *node.output) if last_read.get(name, -1) >= index]
            if sum(map(view.elements, live)) > pattern.numbers[0]:
                yield node


def _anywhere(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    lacking = Counter(pattern.ops) - Counter(node.op_type for node in view.nodes)
    return iter([] if lacking else _last(view, pattern))


def _path(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    return (node for node in descendants(view, view.all(pattern.ops[0])) if node.op_type == pattern.ops[-1])


def _in_a_branch(view: View, pattern: Pattern) -> Iterator[NodeProto]:
    inside = (node for branch in view.all("If") for body in branch.attribute for node in walk(body.g))
    return (node for node in inside if node.op_type == pattern.ops[-1])


_RULES = {
    "attribute": _attribute,
    "dimension": _dimension,
    "larger": _larger,
    "chain": _chain,
    "fan in": _fan_in,
    "reads output": _reads_output,
    "reads input": _reads_input,
    "value": _value,
    "live memory": _live_memory,
    "anywhere": _anywhere,
    "path": _path,
    "in a branch": _in_a_branch,
}
