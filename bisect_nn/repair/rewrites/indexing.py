"""Ops that only move values, in terms of others that do."""

import math
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from bisect_nn.repair.rewrites.builder import ANY, Result, Rewrite, Rules, require

RULES = Rules()
_MOST_PARTS = 16
_END = 2**31 - 1


def _positive(op: Rewrite, indices: str, size: int) -> str:
    """Indices in int64 that count from the start."""
    if op.is_constant(indices):
        return op.ints(op.array(indices) % size)
    indices = indices if op.type_of(indices) == np.int64 else op.cast(indices, np.int64)
    is_negative = op.cast(op("Less", indices, op.ints(0)), np.int64)
    return op("Add", indices, op("Mul", is_negative, op.ints(size)))


@RULES.add("Gather", "as Slice", ANY)
def gather_as_slices(op: Rewrite, x: str) -> str:
    indices, axis = op.array(op.operand(1)), op.axis(0)
    require(indices.ndim <= 1 and indices.size)
    flat = indices.ravel()
    breaks = np.flatnonzero((np.diff(flat) != 1) | (flat[1:] == 0)) + 1
    require(len(breaks) < _MOST_PARTS)
    runs = [(int(run[0]), int(run[-1]) + 1 or _END) for run in np.split(flat, breaks)]
    whole = op.concat([op.slice(x, start, end, axis) for start, end in runs], axis)
    return whole if indices.ndim else op.along("Squeeze", whole, [axis])


@RULES.add("Gather", "with a flat list of indices that count from the start", ANY)
def gather_flat(op: Rewrite, x: str) -> str:
    indices, axis = op.operand(1), op.axis(0)
    if op.is_constant(indices):
        require(op.rank(indices) != 1 or (op.array(indices) < 0).any())
        flat = op.ints(op.array(indices).ravel() % op.shape(x)[axis])
    else:
        require(op.rank(indices) != 1)
        flat = op.reshape(indices, [-1])
    return op.reshape(op("Gather", x, flat, axis=axis), op.result_shape)


@RULES.add("Gather", "on the first axis", ANY)
def gather_on_first_axis(op: Rewrite, x: str) -> str:
    axis, rank, added = op.axis(0), op.rank(x), op.rank(op.operand(1))
    require(axis)
    rest = [other for other in range(rank) if other != axis]
    picked = op("Gather", op.transpose(x, [axis, *rest]), op.operand(1), axis=0)
    later = list(range(added, added + rank - 1))
    return op.transpose(picked, [*later[:axis], *range(added), *later[axis:]])


@RULES.add("GatherElements", "as Gather", ANY)
def gather_elements_as_gather(op: Rewrite, x: str) -> str:
    shape, axis = op.shape(x), op.axis(0)
    grid = np.indices(op.result_shape)
    grid[axis] = 0
    steps = op("Mul", _positive(op, op.operand(1), shape[axis]), op.ints(math.prod(shape[axis + 1 :])))
    return op(
        "Gather", op.reshape(x, [-1]), op("Add", steps, op.ints(np.ravel_multi_index(tuple(grid), shape)))
    )


@RULES.add("GatherND", "as Gather", ANY)
def gather_nd_as_gather(op: Rewrite, x: str) -> str:
    require(not op.setting("batch_dims", 0))
    indices, shape = op.operand(1), op.shape(x)
    sizes = shape[: op.shape(indices)[-1]]
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    if op.is_constant(indices):
        rows = op.ints(op.array(indices) % sizes @ strides)
    else:
        wraps = op("Mul", op.cast(op("Less", indices, op.ints(0)), np.int64), op.ints(sizes))
        steps = op("Mul", op("Add", indices, wraps), op.ints(strides))
        rows = op.along("ReduceSum", steps, [op.rank(indices) - 1], keepdims=0)
    return op("Gather", op.reshape(x, [-1, *shape[len(sizes) :]]), rows)


def _windows(op: Rewrite) -> list[tuple[int, int, int, int]]:
    """A Slice's start, end, axis and step for each of its axes."""
    starts, ends = op.listed("starts", 1) or [], op.listed("ends", 2) or []
    axes, steps = op.listed("axes", 3) or range(len(starts)), op.listed("steps", 4) or [1] * len(starts)
    return list(zip(starts, ends, axes, steps, strict=True))


@RULES.add("Slice", "with one axis at a time", ANY)
def slice_by_axis(op: Rewrite, x: str) -> str:
    require(len(windows := _windows(op)) > 1)
    return reduce(lambda y, window: op.slice(y, *window), windows, x)


@RULES.add("Slice", "as Gather", ANY)
def slice_as_gather(op: Rewrite, x: str) -> str:
    shape = op.shape(x)
    require(op.result_shape)
    for start, end, axis, step in _windows(op):
        x = op("Gather", x, op.ints(np.arange(shape[axis])[start:end:step]), axis=axis % len(shape))
    return x


@RULES.add("Split", "as Slices", ANY)
def split_as_slices(op: Rewrite, x: str) -> list[str]:
    axis = op.axis(0)
    sizes = op.listed("split", 1) or [op.shape(name)[axis] for name in op.node.output]
    return [op.slice(x, start, end, axis) for start, end in pairwise([0, *accumulate(sizes)])]


@RULES.add("Squeeze Unsqueeze Flatten", "as Reshape", ANY)
def as_reshape(op: Rewrite, x: str) -> str:
    return op.reshape(x, op.result_shape)


@RULES.add("Reshape", "without allowzero", ANY)
def without_allowzero(op: Rewrite, x: str) -> Result:
    """PyTorch sets it on every view, and it matters only where a size is 0."""
    require(op.setting("allowzero") is not None)
    if op.is_constant(op.operand(1)) and op.array(op.operand(1)).all():
        return op.again(x, allowzero=None)
    return op.reshape(x, op.result_shape)


def _at_result_rank(op: Rewrite, x: str) -> tuple[str, list[int]]:
    """The input with as many axes as the result, and how often it is repeated along each."""
    shape, target = op.shape(x), op.result_shape
    padded = (1,) * (len(target) - len(shape)) + shape
    return x if padded == shape else op.reshape(x, padded), [
        n // m for n, m in zip(target, padded, strict=True)
    ]


@RULES.add("Expand", "as Tile", ANY)
def expand_as_tile(op: Rewrite, x: str) -> str:
    x, repeats = _at_result_rank(op, x)
    return op("Tile", x, op.ints(repeats)) if max(repeats, default=1) > 1 else x


@RULES.add("Expand Tile", "as Concat", ANY)
def repeat_as_concat(op: Rewrite, x: str) -> str:
    x, repeats = _at_result_rank(op, x)
    require(max(repeats, default=1) <= _MOST_PARTS**2)
    for axis, count in enumerate(repeats):
        x = op.concat([x] * count, axis)
    return x


@RULES.add("Concat", "with two operands at a time", ANY)
def concat_in_pairs(op: Rewrite, _x: str) -> str:
    require(len(op.node.input) != 2)
    return reduce(lambda a, b: op.concat([a, b], op.axis(0)), op.node.input)


@RULES.add("Pad", "as Concat or Gather", ANY)
def pad_by_moving(op: Rewrite, x: str) -> str:
    shape, mode, pads = (
        list(op.shape(x)),
        op.setting("mode", b"constant").decode(),
        op.listed("pads", 1) or [],
    )
    axes, fill = op.listed("axes", 3) or range(len(shape)), op.listed("value", 2) or 0
    require(min(pads, default=-1) >= 0)
    for axis, before, after in zip(axes, pads, pads[len(pads) // 2 :], strict=False):
        axis %= len(shape)
        if mode == "constant":
            sides = ([*shape[:axis], size, *shape[axis + 1 :]] for size in (before, after))
            first, last = ([op.constant(np.full(side, fill))] if side[axis] else [] for side in sides)
            x = op.concat([*first, x, *last], axis)
        elif before or after:
            x = op("Gather", x, op.ints(np.pad(np.arange(shape[axis]), (before, after), mode)), axis=axis)
        shape[axis] += before + after
    return x


@RULES.add("DepthToSpace SpaceToDepth", "as Reshape and Transpose", ANY)
def blocks_by_transpose(op: Rewrite, x: str) -> str:
    (n, c, h, w), b = op.shape(x), op.setting("blocksize")
    is_depth_first = op.setting("mode", b"DCR") == b"DCR"
    if op.node.op_type == "SpaceToDepth":
        shape = [n, c, h // b, b, w // b, b]
        order = [0, 3, 5, 1, 2, 4] if is_depth_first else [0, 1, 3, 5, 2, 4]
    elif is_depth_first:
        shape, order = [n, b, b, c // b**2, h, w], [0, 3, 4, 1, 5, 2]
    else:
        shape, order = [n, c // b**2, b, b, h, w], [0, 1, 4, 2, 5, 3]
    return op.reshape(op.transpose(op.reshape(x, shape), order), op.result_shape)
