"""Which axes of a node's operands must keep the same size."""

from collections import defaultdict
from collections.abc import Sequence

from onnx import NodeProto

from bisect_nn.graph.ir.values import Shape
from bisect_nn.graph.ir.walk import int_attribute

Axis = tuple[int, int]
"""An operand and one of its axes."""

BROADCASTING = frozenset(
    "Add Sub Mul Div Pow Mod Min Max Sum Mean And Or Xor Equal Less Greater LessOrEqual GreaterOrEqual Where "
    "PRelu BitShift BitwiseAnd BitwiseOr BitwiseXor LayerNormalization RMSNormalization".split()
)
_BY_CHANNEL = ("BatchNormalization", "InstanceNormalization", "GroupNormalization")


def tied_axes(node: NodeProto, shapes: Sequence[Shape | None]) -> list[list[Axis]]:
    """Group the axes longer than 1 that must keep the same size. `shapes` has None for operands to leave out."""
    groups = defaultdict(list)
    alone = sum(bool(shape) for shape in shapes) == 1
    for operand, shape in enumerate(shapes):
        for axis, size in enumerate(shape or ()):
            if size > 1:
                role = axis if alone else _role(node, operand, axis, shapes)
                groups[size, role].append((operand, axis))
    return list(groups.values())


def _role(node: NodeProto, operand: int, axis: int, shapes: Sequence[Shape | None]) -> object:
    """The axis's role in the op. Axes with the same size and role must stay equal."""
    op, rank = node.op_type, len(shapes[operand] or ())
    from_end = axis - rank
    if op in BROADCASTING:
        return from_end
    if op in _BY_CHANNEL:
        return 1 if operand else axis
    if op in ("QuantizeLinear", "DequantizeLinear"):
        return axis if operand == 0 or rank > 1 else int_attribute(node, "axis", 1) % len(shapes[0] or (0,))
    if op == "Concat":
        return (operand, axis) if axis == int_attribute(node, "axis", 0) % rank else axis
    if op == "MatMulInteger":
        if operand > 1 and rank == 1:
            return (
                operand - 2
            )  # A zero point for each row of the first operand, or each column of the second.
        op, operand = "MatMul", operand % 2
    if op == "MatMul" and from_end >= -2:
        inner = rank == 1 or from_end == (-2 if operand else -1)
        return "inner" if inner else operand
    if op == "MatMul":
        return from_end
    if op == "Gemm":
        flipped = operand < 2 and bool(int_attribute(node, "transB" if operand else "transA", 0))
        return (("rows", "inner"), ("inner", "columns"), ("rows", "columns"))[operand][
            (from_end + flipped) % 2
        ]
    if op == "Gather":
        return operand, axis
    return None  # For an unknown op, axes of equal size are assumed to stay equal.
