"""Convolutions and pools with smaller or plainer windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bisect_nn.repair.rewrites.builder import Rewrite, Rules, require

RULES = Rules()
WASTEFUL = Rules()
"""These multiply the work, so they are tried after the pieces."""
_SMALL, _CHANNEL_GROUP = 3, 4
_MOST_DENSE_WEIGHTS = 1 << 22


@dataclass(frozen=True)
class Window:
    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]

    @classmethod
    def of(cls, op: Rewrite) -> "Window":
        """The node's attributes, with defaults filled in and `auto_pad` worked out."""
        kernel = op.setting("kernel_shape") or op.shape(op.operand(1))[2:]
        count, mode = len(kernel), op.setting("auto_pad", b"NOTSET")
        strides, dilations = (op.setting(name, [1] * count) for name in ("strides", "dilations"))
        pads = op.setting("pads", [0] * 2 * count)
        if mode.startswith(b"SAME"):
            sizes = zip(op.shape(op.operand(0))[2:], kernel, strides, dilations, strict=True)
            totals = [max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in sizes]
            starts = [(total + (mode == b"SAME_LOWER")) // 2 for total in totals]
            pads = [*starts, *(total - start for total, start in zip(totals, starts, strict=True))]
        return cls(kernel, strides, dilations, pads[:count], pads[count:])

    @property
    def pads(self) -> list[int]:
        return [*self.before, *self.after]

    def padded(self, op: Rewrite, x: str) -> str:
        return op.pad(x, [0, 0, *self.before, 0, 0, *self.after]) if any(self.pads) else x


@RULES.add("Conv AveragePool", "with a Pad of its own")
def explicit_padding(op: Rewrite, x: str) -> list[str]:
    window = Window.of(op)
    require(any(window.pads) and not op.setting("ceil_mode", 0))
    require(op.node.op_type == "Conv" or op.setting("count_include_pad", 0))
    return op.again(window.padded(op, x), pads=None, auto_pad=None)


@WASTEFUL.add(
    "Conv MaxPool AveragePool", "with strides of 1, and a Slice", cost="it computes values that are dropped"
)
def without_strides(op: Rewrite, x: str) -> str:
    window = Window.of(op)
    require(max(window.strides) > 1 and not op.setting("ceil_mode", 0))
    y = op.again(x, strides=None, pads=window.pads, auto_pad=None)[0]
    for axis, stride in enumerate(window.strides, 2):
        y = op.slice(y, 0, np.iinfo(np.int32).max, axis, stride) if stride > 1 else y
    return y


@RULES.add("Conv", "with an odd kernel")
def odd_kernel(op: Rewrite, x: str) -> list[str]:
    window = Window.of(op)
    extra = [1 - size % 2 for size in window.kernel]
    require(any(extra))
    weights = np.pad(op.array(op.operand(1)), [(0, 0), (0, 0), *((0, one) for one in extra)])
    after = [pad + one * step for pad, one, step in zip(window.after, extra, window.dilations, strict=True)]
    pads = [*window.before, *after]
    return op.again(x, op.constant(weights), kernel_shape=weights.shape[2:], pads=pads, auto_pad=None)


@RULES.add("Conv", "as a sum of Convs with kernels of 3 at most")
def small_kernels(op: Rewrite, x: str) -> str:
    window, weights, sizes = Window.of(op), op.array(op.operand(1)), op.result_shape[2:]
    require(max(window.kernel) > _SMALL)
    padded, parts = window.padded(op, x), list[str]()
    for tile in np.ndindex(*(-(-size // _SMALL) for size in window.kernel)):
        piece = weights[(slice(None),) * 2 + tuple(slice(at * _SMALL, (at + 1) * _SMALL) for at in tile)]
        seen = padded
        for axis, at in enumerate(tile):
            start, step = at * _SMALL * window.dilations[axis], window.dilations[axis]
            length = (sizes[axis] - 1) * window.strides[axis] + (piece.shape[2 + axis] - 1) * step + 1
            seen = op.slice(seen, start, start + length, 2 + axis)
        bias = [""] * bool(parts and op.operand(2))
        changed = {"kernel_shape": piece.shape[2:], "pads": None, "auto_pad": None}
        parts += op.again(seen, op.constant(piece), *bias, **changed)
    return reduce(lambda a, b: op("Add", a, b), parts)


@RULES.add("Conv", "without groups", cost="as many times the multiplications and weights as it had groups")
def dense_conv(op: Rewrite, x: str) -> list[str]:
    weights, groups = op.array(op.operand(1)), op.setting("group", 1)
    require(groups > 1 and weights.size * groups <= _MOST_DENSE_WEIGHTS)
    filters, depth = len(weights) // groups, weights.shape[1]
    dense = np.zeros((len(weights), depth * groups, *weights.shape[2:]), weights.dtype)
    for at in range(groups):
        rows = slice(at * filters, (at + 1) * filters)
        dense[rows, at * depth : (at + 1) * depth] = weights[rows]
    return op.again(x, op.constant(dense), group=1)


@RULES.add("Conv", "with spare filters, and a Slice that drops them")
def spare_filters(op: Rewrite, x: str) -> str:
    """Accelerators work on channels in groups, and what is left over takes another path."""
    count = op.shape(op.operand(1))[0]
    require(count % _CHANNEL_GROUP and op.setting("group", 1) == 1)
    arrays = (op.array(name) for name in op.node.input[1:] if name)
    padded = (np.pad(one, [(0, -count % _CHANNEL_GROUP)] + [(0, 0)] * (one.ndim - 1)) for one in arrays)
    return op.slice(op.again(x, *map(op.constant, padded))[0], 0, count, 1)


@RULES.add("Conv MaxPool AveragePool", "in two dimensions")
def one_dimension_as_two(op: Rewrite, x: str) -> str:
    require(op.rank(x) == 3)
    window, inputs = Window.of(op), [op.along("Unsqueeze", x, [2])]
    if weights := op.operand(1):
        is_stored = op.is_constant(weights)
        inputs += [
            op.constant(op.array(weights)[:, :, None]) if is_stored else op.along("Unsqueeze", weights, [2])
        ]
    result = op.again(
        *inputs,
        kernel_shape=[1, *window.kernel],
        strides=[1, *window.strides],
        dilations=[1, *window.dilations] if op.setting("dilations") else None,
        pads=[0, *window.before, 0, *window.after],
        auto_pad=None,
    )
    return op.along("Squeeze", result[0], [2])


@RULES.add("MaxPool", "as a cascade of pools of 3 at most")
def cascaded_max_pool(op: Rewrite, x: str) -> str:
    """Each pool takes its share of the padding, and the last one has the stride."""
    window = Window.of(op)
    require(max(window.kernel) > _SMALL and max(window.dilations) == 1 and not op.setting("ceil_mode", 0))
    left, pads = np.array(window.kernel) - 1, np.array([window.before, window.after])
    while left.any():
        reach = np.minimum(left, _SMALL - 1)
        left = left - reach
        taken = np.clip(np.maximum(pads - left, reach // 2), 0, np.minimum(pads, reach))
        pads = pads - taken
        strides = [1] * len(left) if left.any() else list(window.strides)
        x = op("MaxPool", x, kernel_shape=(reach + 1).tolist(), pads=taken.ravel().tolist(), strides=strides)
    require(not pads.any())
    return x


@RULES.add("AveragePool", "as a depthwise Conv")
def average_pool_as_conv(op: Rewrite, x: str) -> str:
    """A constant then corrects the windows that hold fewer values, at the padding and past the end."""
    window, shape, sizes = Window.of(op), op.shape(x), op.result_shape[2:]
    after, counts = [], np.ones(())
    for axis, (length, size) in enumerate(zip(shape[2:], sizes, strict=True)):
        before, behind = window.before[axis], window.after[axis]
        taps = np.arange(window.kernel[axis]) * window.dilations[axis]
        places = np.arange(size)[:, None] * window.strides[axis] + taps - before
        low, high = (-before, length + behind) if op.setting("count_include_pad", 0) else (0, length)
        counts = np.multiply.outer(counts, ((low <= places) & (places < high)).sum(1))
        after.append(max(int(places.max()) + 1 - length, 0))
    require(counts.all())
    full = math.prod(window.kernel)
    means = op(
        "Conv",
        x,
        op.constant(np.full((shape[1], 1, *window.kernel), 1 / full)),
        group=shape[1],
        kernel_shape=list(window.kernel),
        strides=list(window.strides),
        dilations=list(window.dilations),
        pads=[*window.before, *after],
    )
    return means if (counts == full).all() else op("Mul", means, op.constant((full / counts)[None, None]))


@RULES.add("AveragePool", "as a cascade of smaller pools")
def cascaded_average_pool(op: Rewrite, x: str) -> str:
    """Windows that do not overlap are averaged by one prime factor of their size at a time."""
    window = Window.of(op)
    require(not any(window.pads) and max(window.dilations) == 1 and not op.setting("ceil_mode", 0))
    require(list(window.kernel) == list(window.strides) or tuple(window.kernel) == op.shape(x)[2:])
    left, count = list(window.kernel), 0
    while max(left) > 1:
        factors = [next((n for n in range(2, size + 1) if size % n == 0), 1) for size in left]
        left, count = [size // factor for size, factor in zip(left, factors, strict=True)], count + 1
        x = op("AveragePool", x, kernel_shape=factors, strides=factors)
    require(count > 1)
    return x
