"""Tests and logic. Accelerators have few ops on booleans, and no test for NaN."""

import numpy as np

from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rules, require

RULES = Rules()


@RULES.add("IsNaN", "and its Where as Equal and Where")
def nan_guard_with_equal(op: Rewrite, x: str) -> str:
    test, if_nan, otherwise = op.with_reader("Where").input
    require(op.opset >= 11 and op.node.output[0] == test and test not in (if_nan, otherwise))
    return op("Where", op("Equal", x, x), otherwise, if_nan)


@RULES.add("IsNaN", "as Equal and Not")
def is_nan_with_equal(op: Rewrite, x: str) -> str:
    require(op.opset >= 11)
    return op("Not", op("Equal", x, x))


@RULES.add(
    "IsNaN",
    "and its Where as nothing, after a Softmax",
    narrows="a row that is masked whole with minus infinity now gives NaN",
    approximates=True,
)
def no_nan_guard(op: Rewrite, x: str) -> str:
    op.maker(x, "Softmax")
    where = op.with_reader("Where")
    require(where.input[2] == x and op.shape(x) == op.shape(where.output[0]))
    return x


@RULES.add("IsInf", "as comparisons")
def is_inf_with_comparisons(op: Rewrite, x: str) -> str:
    most = float(np.finfo(op.dtype).max)
    sides = [("detect_positive", "Greater", most), ("detect_negative", "Less", -most)]
    tests = [op(test, x, bound) for name, test, bound in sides if op.setting(name, 1)]
    require(tests)
    return op("Or", *tests) if len(tests) == 2 else tests[0]


@RULES.add("Equal Xor And Or", "without its constant operand", "b")
def logic_with_a_constant(op: Rewrite, x: str) -> str:
    x, constant = sorted(op.node.input, key=op.is_constant)
    value = op.array(constant)
    require(value.size == 1 and value.ndim <= op.rank(x))
    if value.item() == (op.node.op_type in ("Equal", "And")):
        return x
    require(op.node.op_type in ("Equal", "Xor"))
    return op("Not", x)


@RULES.add("Equal Xor", "as And, Or and Not", "b")
def equality_with_and_or(op: Rewrite, x: str) -> str:
    y = op.operand(1)
    both, either = op("And", x, y), op("Or", x, y)
    return (
        op("Or", both, op("Not", either))
        if op.node.op_type == "Equal"
        else op("And", either, op("Not", both))
    )


@RULES.add("And Or Xor Not Equal", "as arithmetic on 0 and 1", "b")
def logic_as_arithmetic(op: Rewrite, _x: str) -> str:
    op.dtype = np.dtype(np.float32)
    kind, numbers = op.node.op_type, [op.cast(name, op.dtype) for name in op.node.input]
    if kind == "Not":
        return op("Less", numbers[0], 0.5)
    if kind in ("And", "Or"):
        return op("Greater", op("Add", *numbers), 1.5 if kind == "And" else 0.5)
    return op("Less" if kind == "Equal" else "Greater", op("Abs", op("Sub", *numbers)), 0.5)


@RULES.add("GreaterOrEqual LessOrEqual", "as two comparisons", "fiu")
def comparison_in_two(op: Rewrite, x: str) -> str:
    y = op.operand(1)
    return op("Or", op(op.node.op_type.removesuffix("OrEqual"), x, y), op("Equal", x, y))


@RULES.add("Where", "as Mul and Add", ANY, narrows="both of its choices must be finite")
def where_as_arithmetic(op: Rewrite, test: str) -> str:
    chosen, other = op.node.input[1:]
    op.dtype = op.type_of(chosen)
    require(op.dtype.kind in "fi")
    require(all(np.isfinite(op.array(name)).all() for name in (chosen, other) if op.is_constant(name)))
    mask = op.cast(test, op.dtype)
    return op("Add", op("Mul", mask, chosen), op("Mul", op("Sub", 1, mask), other))


@RULES.add("Trilu", "as Where with a constant mask", "fi")
def trilu_as_where(op: Rewrite, x: str) -> str:
    diagonal = op.array(op.operand(1)).item() if op.operand(1) else 0
    keep = (np.triu if op.setting("upper", 1) else np.tril)(np.ones(op.shape(x)[-2:], bool), diagonal)
    return op("Where", op.constant(keep, bool), x, 0)
