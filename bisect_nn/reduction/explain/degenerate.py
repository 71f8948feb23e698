"""Sizes at which an op has nothing to do on an axis, such as a broadcast of one to one or a slice of it all.

A model that passes at such a size has lost the work that failed, which does not make the size a limit.
"""

import math
from collections.abc import Hashable, Iterator

from onnx import NodeProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.values import Shape, Value
from bisect_nn.graph.resize.dimension_constraints import BROADCASTING
from bisect_nn.reduction.explain.structure import node_text

_STRETCHING = {*BROADCASTING, "Expand"}
_RESIZING = frozenset(
    "ArgMax ArgMin AveragePool GlobalAveragePool GlobalMaxPool LpPool MaxPool Resize Slice Split Tile TopK".split()
)
_ALONG_AN_AXIS = frozenset(
    "Softmax LogSoftmax Hardmax LpNormalization LayerNormalization RMSNormalization".split()
)


def changed_work(before: Candidate, after: Candidate) -> str:
    """A clause that names the first node to do another kind of work in `after`, or else an empty string."""
    for was, now in zip(before.index.units, after.index.units, strict=False):
        old, new = dict(_work(before, was)), dict(_work(after, now))
        if changed := next((what for what in old if old[what] != new.get(what)), None):
            return f", which changes {changed.format(node=node_text(before.index.nodes[was]))}"
    return ""


def _work(model: Candidate, at: int) -> Iterator[tuple[str, Hashable]]:
    """Each question about what a node does, with its answer."""
    node, shape = model.index.nodes[at], model.reference.shape
    operands = [shape(name) or () for name in node.input]
    result = shape(node.output[0]) if node.output else None
    if result is None or not operands:
        return
    op, data = node.op_type, operands[0]
    yield "whether the result of {node} is empty", 0 in result
    if op in _STRETCHING:
        stretched = operands[:1] if op == "Expand" else operands
        yield "what {node} broadcasts", tuple(_stretched(one, result) for one in stretched)
    if op in _RESIZING or op.startswith("Reduce"):
        yield "whether {node} alters any size", math.prod(result) == math.prod(data)
    if op in _ALONG_AN_AXIS and data:
        yield (
            "whether {node} works on single values",
            data[walk.int_attribute(node, "axis", -1) % len(data)] == 1,
        )
    if op == "Transpose":
        order = entry.ints if (entry := walk.attribute(node, "perm")) else range(len(data))[::-1]
        moved = [axis for axis in order if data[axis] > 1]
        yield "whether {node} moves any value", moved == sorted(moved)
    if op == "Slice":
        yield "which ends of its input {node} reaches", _bounds(model, node, data)


def _stretched(operand: Shape, result: Shape) -> tuple[int, ...]:
    """The axes, counted from the last, along which an operand is broadcast."""
    padded = (*operand[::-1], *[1] * len(result))
    return tuple(axis for axis, size in enumerate(result[::-1]) if padded[axis] < size)


def _bounds(model: Candidate, node: NodeProto, data: Shape) -> Hashable:
    """For each sliced axis, whether the slice starts at 0, and whether it ends before, at or past the end."""
    given = {entry.name: list(entry.ints) for entry in node.attribute}
    for role, name in zip(("starts", "ends", "axes"), node.input[1:], strict=False):
        if name and isinstance(value := model.reference.values([name])[name], Value):
            given[role] = value.array().ravel().tolist()
    starts, ends = given.get("starts", []), given.get("ends", [])
    return tuple(
        (start in (0, -data[axis]), end < data[axis], end == data[axis])
        for start, end, axis in zip(starts, ends, given.get("axes", range(len(starts))), strict=False)
        if -len(data) <= axis < len(data)
    )
