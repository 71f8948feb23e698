"""Bring values back into the range of float16: scale them by a power of two, or clamp them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from bisect_nn.failure.accuracy import Fault
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import label
from bisect_nn.precision.formats import FLOAT16, FLOAT16_MAX
from bisect_nn.precision.overflow import out_of_range
from bisect_nn.precision.tensors import data_tensors, ranges_of
from bisect_nn.repair.patch import Patch
from bisect_nn.repair.remedy import PRECISION, Case, Remedy
from bisect_nn.repair.rewrites.builder import Rewrite, Unfit, require
from bisect_nn.repair.step import Edited, Step

# This leaves room for sums inside an op, and for inputs that are larger than the samples.
_AIM = FLOAT16_MAX / 256
_FITS = FLOAT16_MAX / 4
_MOST_EXPONENT = 14
_LINEAR = frozenset(
    "Abs AveragePool Expand Flatten Gather GlobalAveragePool GlobalMaxPool Identity LeakyRelu MaxPool Neg ReduceL1 "
    "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Slice Squeeze Transpose Unsqueeze".split()
)
_ALIKE = ("Add", "Sub", "Sum", "Mean", "Max", "Min", "Concat")
Exponents = Mapping[int, Fraction]
"""For operands by their place, the power of two that they have been divided by."""


def within_float16(case: Case) -> Iterator[Remedy]:
    is_numbers = case.outcome.mismatch and case.outcome.fault is not Fault.TOOLCHAIN
    if PRECISION in case.allow and is_numbers and case.precision == FLOAT16 and out_of_range(case.model):
        cost = "small values in those tensors lose bits"
        yield Remedy(
            [Step("rescale", "scale down what overflows float16, and scale back later", cost=cost)],
            screen=False,
        )
        yield Remedy([Step("clamp", "clamp what overflows float16")], screen=False)


def _sizes(model: Candidate) -> dict[str, float]:
    ranges = ranges_of(model, data_tensors(model), model.samples)
    return {name: max(-low, high) for name, (low, high) in ranges.items()}


def clamp(model: Candidate, _step: Step, _options: Mapping[str, str]) -> Edited | None:
    """A constant, such as a mask, is clamped as it is stored. A computed tensor gets a Clip."""
    patch, index = Patch(model), model.index
    for name in (next(iter(group)) for group in out_of_range(model)):
        for at in index.consumers.get(name, ()):
            op = Rewrite(patch, at)
            op.dtype = op.type_of(name)
            is_stored = op.is_constant(name)
            new = (
                op.constant(op.array(name).clip(-_FITS, _FITS)) if is_stored else op.clip(name, -_FITS, _FITS)
            )
            walk.rename_in_node(patch.node(at), {name: new}, outputs=False)
            for node in op.nodes:
                patch.insert_before(at, node)
            patch.touched.append(label(index.nodes[at]))
    return patch.finish(approximates=True)


def rescale(model: Candidate, _step: Step, _options: Mapping[str, str]) -> Edited | None:
    """Divide the operands of the op that overflows, and carry the factor along until the true values fit again."""
    sizes, index, patch = _sizes(model), model.index, Patch(model)
    scaled: dict[str, tuple[str, Fraction]] = {}
    for at in index.units:
        node = index.nodes[at]
        size = sizes.get(node.output[0], 0)
        carried = {slot: scaled[name][1] for slot, name in enumerate(node.input) if name in scaled}
        starts = FLOAT16_MAX < size < math.inf and all(
            sizes.get(name, 0) <= FLOAT16_MAX for name in node.input
        )
        if not (carried or starts) or node.output[0] in patch.fixed.values:
            continue
        try:
            op = Rewrite(patch, at)
            wanted, exponent = _through(op, carried or _opening(op, math.log2(size / _AIM)))
            operands = [
                _at(op, scaled, name, wanted.get(slot, Fraction(0))) for slot, name in enumerate(node.input)
            ]
            [result] = op.again(*operands)
            if size > _FITS and exponent:
                require(node.output[0] not in index.outputs)
                scaled[node.output[0]] = result, exponent
                patch.replace(at, op.nodes)
            else:
                op.finish(_times(op, result, exponent))
        except Unfit:
            if carried:
                return None
    return patch.finish(approximates=True)


def _opening(op: Rewrite, bits: float) -> Exponents:
    """Exponents for the operands that take this many bits off the result. They are even, for a later Sqrt."""
    first = op.node.input[0]
    is_square = op.node.op_type == "Mul" and op.node.input[1] == first
    slots: Sequence[int] = (0, 1) if is_square else (0,)
    degree = _through(op, dict.fromkeys(slots, Fraction(1)))[1]
    require(degree > 0)
    return dict.fromkeys(
        slots, Fraction(2 * math.ceil(bits / degree / 2) if degree < 2 else math.ceil(bits / degree))
    )


def _through(op: Rewrite, given: Exponents) -> tuple[Exponents, Fraction]:
    """The exponents that the operands must have, and the one that the result then has."""
    kind, zero = op.node.op_type, Fraction(0)
    first, second = given.get(0, zero), given.get(1, zero)
    require(len(op.node.output) == 1 and walk.is_standard(op.node))
    if kind in _ALIKE:
        return dict.fromkeys(range(len(op.node.input)), max(given.values())), max(given.values())
    if kind in ("Mul", "MatMul", "Div"):
        return given, first - second if kind == "Div" else first + second
    if kind in ("Conv", "Gemm"):
        return {**given, 2: first + second}, first + second
    require(set(given) == {0})
    if kind == "Pow":
        require((power := op.array(op.operand(1))).size == 1)
        return given, first * Fraction(float(power.item())).limit_denominator(8)
    powers = {"Sqrt": Fraction(1, 2), "Reciprocal": Fraction(-1), "ReduceSumSquare": Fraction(2)}
    require(kind in _LINEAR or kind in powers)
    return given, first * powers.get(kind, 1)


def _at(op: Rewrite, scaled: Mapping[str, tuple[str, Fraction]], name: str, exponent: Fraction) -> str:
    """The tensor's true values over 2 to this power."""
    if name and exponent and op.is_constant(name):
        array = op.array(name)
        # An epsilon must not round to 0.
        least = np.minimum(abs(array), np.finfo(np.float16).smallest_subnormal)
        return op.constant(np.sign(array) * np.maximum(abs(array) * 2.0 ** -float(exponent), least))
    source, now = scaled.get(name, (name, Fraction(0)))
    return name and _times(op, source, now - exponent)


def _times(op: Rewrite, name: str, exponent: Fraction) -> str:
    while exponent:
        part = max(min(exponent, Fraction(_MOST_EXPONENT)), Fraction(-_MOST_EXPONENT))
        name, exponent = op("Mul", name, 2.0 ** float(part)), exponent - part
    return name
