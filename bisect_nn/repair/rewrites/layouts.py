"""Keep the op, and change the ranks and axes that it works on."""

import math
from itertools import groupby

from bisect_nn.graph.resize.dimension_constraints import BROADCASTING
from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rules, require

RULES = Rules()
_RANK = 4
_UNARY = (
    "Abs Cast Ceil Clip Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not "
    "Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tanh"
)
N_ARY = BROADCASTING - {"LayerNormalization", "RMSNormalization"}
ELEMENTWISE = " ".join([_UNARY, *sorted(N_ARY)])


@RULES.add("Softmax LogSoftmax TopK", "on the last axis", "fiu")
def on_the_last_axis(op: Rewrite, x: str) -> list[str]:
    require(op.node.op_type == "TopK" or op.opset >= 13)
    order, axis = list(range(op.rank(x))), op.axis(-1)
    require(axis != order[-1])
    order[axis], order[-1] = order[-1], order[axis]
    return [op.transpose(y, order) for y in op.again(op.transpose(x, order), axis=len(order) - 1)]


@RULES.add("Softmax LogSoftmax", "at rank 4")
def softmax_at_rank_4(op: Rewrite, x: str) -> str:
    shape, axis = op.shape(x), op.axis(-1 if op.opset >= 13 else 1)
    require(len(shape) != _RANK and (op.opset < 13 or axis == len(shape) - 1))
    rows = op.reshape(x, [1, 1, -1, math.prod(shape[axis:])])
    return op.reshape(op.again(rows, axis=_RANK - 1)[0], shape)


@RULES.add("BatchNormalization InstanceNormalization", "at rank 4")
def normalization_at_rank_4(op: Rewrite, x: str) -> str:
    shape = op.shape(x)
    require(1 < len(shape) != _RANK)
    return op.reshape(op.again(op.reshape(x, [*shape[:2], 1, -1]))[0], shape)


@RULES.add("Concat", "on the channel axis", ANY)
def concat_on_channels(op: Rewrite, x: str) -> str:
    axis = op.axis(0)
    require((axis, op.rank(x)) != (1, _RANK))
    shapes = map(op.shape, op.node.input)
    flat = ([math.prod(shape[:axis]), shape[axis], 1, -1] for shape in shapes)
    return op.reshape(op.concat(list(map(op.reshape, op.node.input, flat)), 1), op.result_shape)


@RULES.add("Transpose", "at a lower rank", ANY)
def transpose_at_lower_rank(op: Rewrite, x: str) -> str:
    """Axes of size 1 are left out, and those that stay neighbours are merged."""
    shape = op.shape(x)
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    order = [kept.index(axis) for axis in op.setting("perm") or range(len(shape))[::-1] if axis in kept]
    runs = [[axis for _, axis in run] for _, run in groupby(enumerate(order), lambda pair: pair[1] - pair[0])]
    require(len(runs) < len(shape))
    merged = op.reshape(x, [math.prod(shape[kept[axis]] for axis in run) for run in sorted(runs)])
    return op.reshape(op.transpose(merged, [sorted(runs).index(run) for run in runs]), op.result_shape)


@RULES.add(ELEMENTWISE, "at rank 4", ANY)
def elementwise_at_rank_4(op: Rewrite, x: str) -> str:
    """Neighbouring axes are merged where every operand has both, or broadcasts along both."""
    target = op.result_shape
    require(len(target) != _RANK)
    names = list(op.node.input) if op.node.op_type in N_ARY else [x]
    shapes = [(1,) * (len(target) - op.rank(name)) + op.shape(name) for name in names]
    axes = (axis for axis, size in enumerate(target) if size > 1)
    runs = [list(run) for _, run in groupby(axes, lambda axis: [shape[axis] > 1 for shape in shapes])]
    require(len(runs) <= _RANK)
    merged = (
        [1] * (_RANK - len(runs)) + [math.prod(shape[a] for a in run) for run in runs] for shape in shapes
    )
    operands = [
        op.constant(op.array(name).reshape(shape), op.type_of(name))
        if op.is_constant(name)
        else op.reshape(name, shape)
        for name, shape in zip(names, merged, strict=True)
    ]
    return op.reshape(op.again(*operands)[0], target)
