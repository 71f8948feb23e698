"""Reductions, and the normalizations that are made of them."""

import math
from collections.abc import Sequence

import numpy as np

from bisect_nn.repair.rewrites.builder import Rewrite, Rules, require

RULES = Rules()
_LONGEST_MATRIX = 1024


def _softmax_parts(op: Rewrite, x: str) -> tuple[str, str, str]:
    """The shifted input, its exponential and the sum of that. Before opset 13, all later axes count."""
    axes = [op.axis(-1)] if op.opset >= 13 else list(range(op.axis(1), op.rank(x)))
    shifted = op("Sub", x, op.along("ReduceMax", x, axes))
    raised = op("Exp", shifted)
    return shifted, raised, op.along("ReduceSum", raised, axes)


@RULES.add("Softmax", "in simpler ops")
def softmax(op: Rewrite, x: str) -> str:
    return op("Div", *_softmax_parts(op, x)[1:])


@RULES.add("LogSoftmax", "in simpler ops")
def log_softmax(op: Rewrite, x: str) -> str:
    shifted, _, total = _softmax_parts(op, x)
    return op("Sub", shifted, op("Log", total))


def _normalized(op: Rewrite, x: str, axes: Sequence[int]) -> str:
    centred = op("Sub", x, op.along("ReduceMean", x, axes))
    variance = op.along("ReduceMean", op("Mul", centred, centred), axes)
    return op("Div", centred, op("Sqrt", op("Add", variance, op.setting("epsilon", 1e-5))))


@RULES.add("LayerNormalization", "in simpler ops")
def layer_normalization(op: Rewrite, x: str) -> str:
    scaled = op("Mul", _normalized(op, x, range(op.axis(-1), op.rank(x))), op.operand(1))
    return op("Add", scaled, op.operand(2)) if op.operand(2) else scaled


@RULES.add("InstanceNormalization", "in simpler ops")
def instance_normalization(op: Rewrite, x: str) -> str:
    gain, bias = (op.array(op.operand(at)).reshape(-1, *[1] * (op.rank(x) - 2)) for at in (1, 2))
    normalized = _normalized(op, x, range(2, op.rank(x)))
    return op("Add", op("Mul", normalized, op.constant(gain)), op.constant(bias))


@RULES.add("BatchNormalization", "as Mul and Add")
def batch_normalization(op: Rewrite, x: str) -> str:
    require(not op.setting("training_mode", 0))
    gain, bias, mean, variance = (
        op.array(name).astype(np.float64).reshape(-1, *[1] * (op.rank(x) - 2)) for name in op.node.input[1:]
    )
    gain = gain / np.sqrt(variance + op.setting("epsilon", 1e-5))
    return op("Add", op("Mul", x, op.constant(gain)), op.constant(bias - mean * gain))


@RULES.add("GlobalAveragePool GlobalMaxPool", "as a reduction")
def global_pool_as_reduction(op: Rewrite, x: str) -> str:
    return op.along("ReduceMax" if "Max" in op.node.op_type else "ReduceMean", x, range(2, op.rank(x)))


def _axes(op: Rewrite, x: str) -> list[int]:
    if op.node.op_type == "GlobalAveragePool":
        return list(range(2, op.rank(x)))
    given = op.listed("axes", 1)
    require(op.rank(x) and (given or not op.setting("noop_with_empty_axes", 0)))
    return sorted(axis % op.rank(x) for axis in given or range(op.rank(x)))


@RULES.add("ReduceMean ReduceSum GlobalAveragePool", "as MatMul")
def reduction_as_matmul(op: Rewrite, x: str) -> str:
    axes, shape = _axes(op, x), op.shape(x)
    count = math.prod(shape[axis] for axis in axes)
    rows = op.reshape(op.transpose(x, [*(a for a in range(len(shape)) if a not in axes), *axes]), [-1, count])
    weights = np.full((count, 1), 1 if op.node.op_type == "ReduceSum" else 1 / count)
    return op.reshape(op("MatMul", rows, op.constant(weights)), op.result_shape)


@RULES.add("ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd", "with one axis at a time")
def reduction_by_axis(op: Rewrite, x: str) -> str:
    require(len(axes := _axes(op, x)) > 1)
    for axis in reversed(axes):
        x = op.along(op.node.op_type, x, [axis], keepdims=op.setting("keepdims", 1))
    return x


@RULES.add("ArgMax ArgMin", "with keepdims and a Squeeze", "fiu")
def arg_with_keepdims(op: Rewrite, x: str) -> str:
    require(not op.setting("keepdims", 1))
    return op.along("Squeeze", op.again(x, keepdims=1)[0], [op.axis(0)])


@RULES.add("CumSum", "as MatMul", cost="more multiplications")
def cumsum_as_matmul(op: Rewrite, x: str) -> str:
    shape = op.shape(x)
    axis = op.array(op.operand(1)).item() % len(shape)
    require(shape[axis] <= _LONGEST_MATRIX)
    ones = np.triu(np.ones((shape[axis],) * 2), op.setting("exclusive", 0))
    order = list(range(len(shape)))
    order[axis], order[-1] = order[-1], order[axis]
    matrix = op.constant(ones.T if op.setting("reverse", 0) else ones)
    return op.transpose(op("MatMul", op.transpose(x, order), matrix), order)
