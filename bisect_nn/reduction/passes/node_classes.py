"""Which nodes are alike, at each level of detail that a fault may depend on."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.values import Datum, Value
from bisect_nn.reduction.passes.node_groups import NodeGroups

Describe = Callable[[str], Datum]


class Classes(NamedTuple):
    """For each level, a class number for each anchor. Anchors that are alike at that level share it."""

    op: list[int]
    form: list[int]
    """The op with its attributes, types and ranks."""
    shapes: list[int]
    place: list[int]


def classes_of(groups: NodeGroups, describe: Describe) -> Classes:
    index, numbers = groups.index, dict[Hashable, int]()
    levels = Classes([], [], [], list(range(len(groups.anchors))))
    for at, group in zip(groups.anchors, groups.each_group, strict=True):
        node = index.nodes[at]
        values = [describe(name) if name else None for name in (*node.input, *node.output)]
        tensors = [value for value in values if isinstance(value, Value)]
        inside = frozenset(inner.op_type for inner in walk.nested(index.nodes[member] for member in group))
        op = node.op_type, inside, tuple(name in index.outputs for name in node.output)
        small = tuple(entry.SerializeToString() for entry in node.attribute if not entry.HasField("g"))
        form = (
            op,
            small,
            tuple((v.dtype, len(v.shape)) for v in tensors),
            tuple(n in index.folded for n in node.input),
        )
        for level, key in zip(
            levels, (op, form, (form, tuple(value.shape for value in tensors))), strict=False
        ):
            level.append(numbers.setdefault(key, len(numbers)))
    return levels
