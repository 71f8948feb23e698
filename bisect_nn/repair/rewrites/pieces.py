"""Compute an op in several pieces, for a toolchain that has a limit on its size."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rule, Rules, require
from bisect_nn.repair.rewrites.layouts import ELEMENTWISE, N_ARY
from bisect_nn.repair.rewrites.windows import Window

COUNTS = (2, 4, 16)
"""Runs of the failing node by itself show which of these is the least that will do."""


def _spans(size: int, count: int) -> list[tuple[int, int]]:
    require(size >= count)
    return list(pairwise(np.linspace(0, size, count + 1).astype(int).tolist()))


def _piece(op: Rewrite, name: str, span: tuple[int, int], axis: int) -> str:
    if op.is_constant(name):
        return op.constant(op.array(name).take(range(*span), axis), op.type_of(name))
    return op.slice(name, *span, axis)


def _elementwise(count: int, op: Rewrite, x: str) -> str:
    target = op.result_shape
    require(target)
    axis = int(np.argmax(target)) - len(target)
    names = list(op.node.input) if op.node.op_type in N_ARY else [x]

    def operand(name: str, span: tuple[int, int]) -> str:
        is_spread = op.rank(name) >= -axis and op.shape(name)[axis] > 1
        return _piece(op, name, span, axis % op.rank(name)) if is_spread else name

    parts = [op.again(*(operand(name, span) for name in names))[0] for span in _spans(target[axis], count)]
    return op.concat(parts, axis % len(target))


def _by_rows(count: int, op: Rewrite, x: str) -> str:
    """Each piece reads the rows that its windows reach, and only the outer pieces are padded."""
    window, height = Window.of(op), op.shape(x)[2]
    require(not op.setting("ceil_mode", 0))
    stride, reach, parts = window.strides[0], (window.kernel[0] - 1) * window.dilations[0] + 1, []
    for first, last in _spans(op.result_shape[2], count):
        start, end = first * stride - window.before[0], (last - 1) * stride + reach - window.before[0]
        require(start < height and end > 0)
        pads = [max(-start, 0), *window.before[1:], max(end - height, 0), *window.after[1:]]
        parts.append(op.again(op.slice(x, max(start, 0), min(end, height), 2), pads=pads, auto_pad=None)[0])
    return op.concat(parts, 2)


def _by_channels(count: int, op: Rewrite, x: str) -> str:
    spans, groups, parts = _spans(op.result_shape[1], count), op.setting("group", 1), []
    is_dense = op.node.op_type == "Conv" and groups == 1
    require(groups == 1 or groups == op.shape(x)[1] == op.result_shape[1])
    for span in spans:
        weights = [name and _piece(op, name, span, 0) for name in op.node.input[1:]]
        changed = {"group": span[1] - span[0]} if groups > 1 else {}
        parts.append(op.again(x if is_dense else op.slice(x, *span, 1), *weights, **changed)[0])
    return op.concat(parts, 1)


def _by_columns(count: int, op: Rewrite, x: str) -> str:
    y, shape = op.operand(1), op.result_shape
    require(op.rank(y) > 1)
    parts = [op("MatMul", x, _piece(op, y, span, op.rank(y) - 1)) for span in _spans(shape[-1], count)]
    return op.concat(parts, len(shape) - 1)


def _by_depth(count: int, op: Rewrite, x: str) -> str:
    y = op.operand(1)
    parts = [
        op("MatMul", _piece(op, x, span, op.rank(x) - 1), _piece(op, y, span, max(op.rank(y) - 2, 0)))
        for span in _spans(op.shape(x)[-1], count)
    ]
    return reduce(lambda a, b: op("Add", a, b), parts)


def _reduction(count: int, op: Rewrite, x: str) -> str:
    """Along its longest axis, if that is one that it reduces."""
    shape, axes = op.shape(x), op.listed("axes", 1)
    require(axes)
    axis, kind = max((one % len(shape) for one in axes or ()), key=lambda one: shape[one]), op.node.op_type
    parts = []
    for start, end in _spans(shape[axis], count):
        part = op.again(op.slice(x, start, end, axis))[0]
        parts.append(op("Mul", part, (end - start) / shape[axis]) if kind == "ReduceMean" else part)
    return reduce(lambda a, b: op({"ReduceMax": "Max", "ReduceMin": "Min"}.get(kind, "Add"), a, b), parts)


_WAYS: list[tuple[str, str, str, str, Callable[[int, Rewrite, str], str]]] = [
    ("elementwise", ELEMENTWISE, "", ANY, _elementwise),
    ("rows", "Conv MaxPool AveragePool", " by rows", "f", _by_rows),
    (
        "channels",
        "Conv MaxPool AveragePool GlobalAveragePool GlobalMaxPool",
        " by channels",
        "f",
        _by_channels,
    ),
    ("columns", "MatMul", " by columns", "f", _by_columns),
    ("depth", "MatMul", " by its inner axis", "f", _by_depth),
    ("reduction", "ReduceSum ReduceMean ReduceMax ReduceMin", "", "f", _reduction),
]
RULES = Rules(
    Rule(f"{name}_in_{count}_pieces", ops.split(), f"in {count} pieces{text}", partial(build, count), kinds)
    for count in COUNTS
    for name, ops, text, kinds, build in _WAYS
)
