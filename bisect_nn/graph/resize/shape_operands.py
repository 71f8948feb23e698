"""New values for the shape constants of an op whose input has changed size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from bisect_nn.graph.ir.values import Array, Shape
from bisect_nn.graph.ir.walk import int_attribute


class NoFitError(Exception):
    """At the new size, no shape constant makes the op do the like of what it did."""


@dataclass(frozen=True)
class ResizedNode:
    node: NodeProto
    old: Shape
    new: Shape
    """`old` and `new` are the shapes of the first operand."""
    old_output: Shape
    operands: Mapping[int, Array]
    """The small constants among its operands."""
    dim: Callable[[int, int, int], int]
    """The size to use for a free entry of a shape constant, from its operand, its position and its old size."""


def _reshape(change: ResizedNode) -> dict[int, Array]:
    """Map each run of input axes to the run of output axes that had the same product."""
    old, target = change.old, list(change.old_output)
    runs = [(math.prod(change.new), range(len(target)))]
    if len(old) == len(change.new) and math.prod(old) > 0:
        runs, at, out = [], 0, 0
        while out < len(target):
            start, first = at, out
            have, need = 1, target[out]
            out += 1
            while have != need:
                if have < need:
                    have, at = have * old[at], at + 1
                else:
                    need, out = need * target[out], out + 1
            # Axes of 1 at the end belong to the last run, and need not be 1 any more.
            runs.append((math.prod(change.new[start : at if out < len(target) else None]), range(first, out)))
    for product, axes in runs:
        widest = max(axes, key=lambda axis: change.old_output[axis], default=0)
        for axis in (axis for axis in axes if axis != widest):
            target[axis] = math.gcd(target[axis], product)
            product //= target[axis] or 1
        if axes:
            target[widest] = product
    return {1: np.where(change.operands[1] > 0, target, change.operands[1])}


def _expand(change: ResizedNode) -> dict[int, Array]:
    target = change.operands[1].copy()
    for axis in range(-1, -len(target) - 1, -1):
        if -axis <= min(len(change.old), len(change.new)) and change.old[axis] == target[axis] > 1:
            target[axis] = change.new[axis]
        else:
            target[axis] = change.dim(1, len(target) + axis, int(target[axis]))
    return {1: target}


def _tile(change: ResizedNode) -> dict[int, Array]:
    """The output's size is what is free, so that a smaller tile is repeated more often."""
    sizes = zip(change.operands[1].tolist(), change.old_output, change.new, strict=True)
    times = [n if n <= 1 else -(-change.dim(1, axis, out) // new) for axis, (n, out, new) in enumerate(sizes)]
    return {1: np.array(times)}


def _constant_of_shape(change: ResizedNode) -> dict[int, Array]:
    return {0: np.array([change.dim(0, at, int(size)) for at, size in enumerate(change.operands[0])])}


def _resize(change: ResizedNode) -> dict[int, Array]:
    return {3: np.maximum(change.operands[3] * np.array(change.new) // np.array(change.old), 1)}


def split_sizes(sizes: Array, total: int) -> Array:
    shares: Array = np.maximum(sizes * total // sizes.sum(), 1)
    shares[shares.argmax()] += total - shares.sum()
    return shares


def _split(change: ResizedNode) -> dict[int, Array]:
    return {1: split_sizes(change.operands[1], change.new[int_attribute(change.node, "axis", 0)])}


def sliced(old: Shape, new: Shape, bounds: Mapping[int, Array]) -> dict[int, Array]:
    """A Slice's starts and ends for a new shape. `bounds` has its operands from the starts on, from 1."""
    starts, ends = bounds[1].copy(), bounds[2].copy()
    for at, axis in enumerate(bounds.get(3, range(len(starts)))):
        was, now, step = old[axis], new[axis], int(bounds[4][at]) if 4 in bounds else 1
        if was == now:
            continue
        before = range(was)[starts[at] : ends[at] : step]
        # Going backwards, an index stands for the boundary after it.
        starts[at], ends[at] = (_moved(int(bound[at]), int(step < 0), was, now) for bound in (starts, ends))
        if before and step > 0 and 0 <= starts[at] == ends[at] < now:
            ends[at] += 1
        after = range(now)[starts[at] : ends[at] : step]
        if _margins(before, was) != _margins(after, now):
            raise NoFitError
    return {1: starts, 2: ends}


def _moved(index: int, shift: int, old: int, new: int) -> int:
    """Keep a bound at the end of an axis there, and one inside it inside. One past the end stays past it."""
    if index < 0:
        return -_moved(-index - shift, 0, old, new) - shift
    place = index + shift
    if place > old:
        return max(place, new + 1) - shift
    return (place * new // old if place in (0, old) else max(min(place * new // old, new - 1), 1)) - shift


def _margins(taken: range, size: int) -> tuple[bool, ...]:
    """Whether a slice takes anything, and whether it leaves something out at either end."""
    low, high = (taken.start, taken.stop) if taken.step > 0 else (taken.stop + 1, taken.start + 1)
    return bool(taken), low > 0, high < size


def _slice(change: ResizedNode) -> dict[int, Array]:
    if not change.operands.keys() >= {at for at, name in enumerate(change.node.input) if at and name}:
        return {}
    return sliced(change.old, change.new, change.operands)


def _top_k(change: ResizedNode) -> dict[int, Array]:
    return {1: np.minimum(change.operands[1], change.new[int_attribute(change.node, "axis", -1)])}


_RULES = {
    "Reshape": _reshape,
    "Expand": _expand,
    "Tile": _tile,
    "ConstantOfShape": _constant_of_shape,
    "Resize": _resize,
    "Split": _split,
    "Slice": _slice,
    "TopK": _top_k,
}


def new_shape_operands(change: ResizedNode) -> dict[int, Array]:
    """The new shape constants, by operand. It is empty if they are not constant, or no rule fits the shapes.

    Raises NoFitError.
    """
    try:
        updated = _RULES[change.node.op_type](change)
    except (KeyError, IndexError, ValueError, ZeroDivisionError, TypeError):
        return {}
    return {operand: array.astype(change.operands[operand].dtype) for operand, array in updated.items()}
