"""Arithmetic on single values, in other ops."""

from functools import reduce

import numpy as np

from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rules, require

RULES = Rules()
_HIGHEST_POWER = 4


@RULES.add("Neg", "as Mul", "fi")
def neg_as_mul(op: Rewrite, x: str) -> str:
    return op("Mul", x, -1)


@RULES.add("Sub", "as Mul and Add", "fi")
def sub_as_add(op: Rewrite, x: str) -> str:
    y = op.operand(1)
    return op("Add", x, op.constant(-op.array(y)) if op.is_constant(y) else op("Mul", y, -1))


@RULES.add("Abs", "as Max", "fi")
def abs_as_max(op: Rewrite, x: str) -> str:
    return op("Max", x, op("Mul", x, -1))


@RULES.add("Reciprocal", "as Div")
def reciprocal_as_div(op: Rewrite, x: str) -> str:
    return op("Div", 1.0, x)


@RULES.add("Reciprocal", "and its Mul as one Div")
def reciprocal_mul_as_div(op: Rewrite, x: str) -> str:
    others = [name for name in op.with_reader("Mul").input if name != op.node.output[0]]
    require(len(others) == 1)
    return op("Div", others[0], x)


@RULES.add("Div", "as Mul")
def div_as_mul(op: Rewrite, x: str) -> str:
    y = op.operand(1)
    if not op.is_constant(y):
        return op("Mul", x, op("Reciprocal", y))
    require(np.all(abs(op.array(y)) >= np.finfo(op.dtype).tiny))
    return op("Mul", x, op.constant(1 / op.array(y)))


@RULES.add("Pow", "as Mul or Sqrt")
def pow_as_mul(op: Rewrite, x: str) -> str:
    exponent = op.array(op.operand(1))
    require(exponent.size == 1 and exponent.ndim <= op.rank(x))
    power = exponent.item()
    require(abs(power) in (0.5, *range(1, _HIGHEST_POWER + 1)))
    raised = (
        op("Sqrt", x) if abs(power) == 0.5 else reduce(lambda a, b: op("Mul", a, b), [x] * int(abs(power)))
    )
    return raised if power > 0 else op("Div", 1.0, raised)


@RULES.add("Sum Mean Max Min", "with two operands at a time", "fiu")
def two_at_a_time(op: Rewrite, x: str) -> str:
    kind, count = op.node.op_type, len(op.node.input)
    require(count != 2 or kind in ("Sum", "Mean"))
    total = reduce(lambda a, b: op(kind if kind in ("Max", "Min") else "Add", a, b), op.node.input)
    return op("Mul", total, 1 / count) if kind == "Mean" else total


@RULES.add("Mod", "with Div", "iu")
def mod_with_div(op: Rewrite, x: str) -> str:
    """Div rounds towards 0. Adding the divisor and doing it again gives the result the divisor's sign."""
    y = op.operand(1)

    def remainder(a: str) -> str:
        return op("Sub", a, op("Mul", op("Div", a, y), y))

    return (
        remainder(x)
        if op.setting("fmod", 0) or op.dtype.kind == "u"
        else remainder(op("Add", remainder(x), y))
    )


@RULES.add("Add Sub Mul Div", "with its constant broadcast beforehand", "fiu", cost="a larger file")
def broadcast_constant(op: Rewrite, _x: str) -> list[str]:
    shape, names = op.result_shape, op.node.input
    small = [name for name in names if op.is_constant(name) and op.shape(name) != shape]
    require(len(small) == 1 and op.array(small[0]).size > 1)
    full = op.constant(np.broadcast_to(op.array(small[0]), shape))
    return op.again(*(full if name in small else name for name in names))


@RULES.add("Identity", "as Mul")
def identity_as_mul(op: Rewrite, x: str) -> str:
    return op("Mul", x, 1)


@RULES.add("Identity", "as Reshape", ANY)
def identity_as_reshape(op: Rewrite, x: str) -> str:
    """A 0 copies the size of that axis, whatever it is."""
    return op.reshape(x, [0] * op.rank(x))
