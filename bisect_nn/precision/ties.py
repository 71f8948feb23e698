"""Tell a wrong output from one that follows from another choice among nearly equal values."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from onnx import NodeProto, TensorProto

from bisect_nn.failure.compare import Tolerance, has_shape_of, is_exact, nearness
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.values import Array, Value
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.precision.expectation import Expectation
from bisect_nn.precision.formats import FLOAT16, FLOAT32, INT8, TOLERANCES
from bisect_nn.precision.rewrite import Rewrite
from bisect_nn.precision.simulation import Outputs
from bisect_nn.precision.tensors import float_type

SELECTIONS = {"TopK": (0,), "ArgMax": (0,), "ArgMin": (0,), "Hardmax": (0,), "NonMaxSuppression": (0, 1)}
"""The ops that pick among values, and the operands that hold those."""
_THRESHOLDS = {
    **dict.fromkeys(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"], (0, 1)),
    **dict.fromkeys(["Round", "Floor", "Ceil", "Cast"], (0,)),
}
# Rounding can move a value by this share of its own size and of its tensor's typical size.
_WITHIN_ROUNDING = {FLOAT32: 2.0**-19, FLOAT16: 2.0**-9, INT8: 2.0**-6}
# A toolchain may have four times the simulation's error, and the largest of many errors is six times their median.
_TYPICAL_ERRORS = 24
# A tie of two goes the same way in all of these runs once in 65,000 times.
_RUNS = 16
_MARGIN_DB = 6.0


@dataclass(frozen=True)
class Settled:
    """Outputs to compare, in which every value that hangs on a tie agrees."""

    expected: Outputs
    actual: Outputs
    note: str = ""
    unsettled: Outputs = field(default_factory=dict)
    """For some outputs, a flat mask of the values that hang on a tie."""

    def without_ties(self, run: Outputs) -> Outputs:
        """Another run's outputs, with the expected values where a tie decides."""
        masks = (
            (name, mask)
            for name, mask in self.unsettled.items()
            if name in run and run[name].size == mask.size
        )
        return {**run, **{name: _put_right(run[name], self.expected[name], mask) for name, mask in masks}}


def settle_ties(
    expectation: Expectation,
    tolerance: Tolerance,
    given: Settled,
    off: Sequence[str],
    rounded: Collection[str],
) -> Settled:
    """Shake the inputs of each choice within rounding, and see which values of the outputs in `off` move."""
    model = expectation.model
    choices = list(_choices(model, expectation.coarsest))
    tail = _downstream(model, {at for at, _ in choices})
    names = [name for name in off if model.index.producer.get(name) in tail and name in given.actual]
    try:
        runs = _shaken_runs(expectation, choices, tail, names) if names else []
    except EvaluationError:
        return given
    expected, actual, unsettled, tied = dict(given.expected), dict(given.actual), {}, []
    for name in names:
        # A tie can change a shape, too. The first result of the toolchain's shape is then the one to expect.
        results = [expected[name], *(run[name] for run in runs)]
        if not (alike := [result for result in results if has_shape_of(result, actual[name])]):
            continue
        excess = partial(tolerance.excess, alike[0], rounded=name in rounded)
        expected[name], unsettled[name] = alike[0], np.any([excess(result) > 1 for result in alike], axis=0)
        excused = unsettled[name] & (excess(actual[name]) > 1)
        if (excused.any() or alike[0] is not results[0]) and _could_come_of(
            alike, actual[name], excused, name in rounded
        ):
            actual[name] = _put_right(actual[name], alike[0], excused)
            tied.append(name)
    ops = {model.index.nodes[at].op_type for at, _ in choices}
    note = (
        f"values that hang on a tie in {' or '.join(sorted(ops & SELECTIONS.keys() or ops))} differ in "
        f"{', '.join(map(repr, tied))}, which is no failure, and are left out of the comparison"
    )
    return Settled(expected, actual, note if tied else "", unsettled)


def _could_come_of(results: Sequence[Array], actual: Array, places: Array, rounded: bool) -> bool:
    """Whether the toolchain's values in these places are such as the ties were seen to give."""
    base, got = results[0], actual.ravel()
    if is_exact(base.dtype, rounded):
        # Among many equal values, the runs cannot have picked every one.
        are_many = len({result.tobytes() for result in results}) > _RUNS // 2
        return are_many or bool(np.isin(got[places], np.concatenate([one.ravel() for one in results])).all())
    worst = min(nearness(base, result)[0] for result in results)
    return nearness(base, _put_right(got, base, ~places))[0] >= worst - _MARGIN_DB


def _put_right(values: Array, right: Array, places: Array) -> Array:
    return np.where(places, right.ravel(), values.ravel()).reshape(values.shape)


def _choices(model: Candidate, precision: str) -> Iterator[tuple[int, int]]:
    """The node and the operand of each float tensor on which a discrete choice is made."""
    index = model.index
    for at in index.units:
        node = index.nodes[at]
        for place in SELECTIONS.get(node.op_type) or _threshold_operands(node):
            name = node.input[place]
            # In float32 an input arrives as it is, so it is on the same side of a threshold everywhere.
            is_exact_input = precision == FLOAT32 and name in index.inputs and node.op_type not in SELECTIONS
            if name not in index.folded and not is_exact_input and float_type(model, name) is not None:
                yield at, place


def _threshold_operands(node: NodeProto) -> tuple[int, ...]:
    whole = (TensorProto.INT32, TensorProto.INT64)
    if node.op_type == "Cast" and walk.int_attribute(node, "to", 0) not in whole:
        return ()
    return _THRESHOLDS.get(node.op_type, ())


def _downstream(model: Candidate, start: set[int]) -> set[int]:
    found = set(start)
    for at in model.index.units:
        if not found.isdisjoint(model.index.parents(at)):
            found.add(at)
    return found


def _shaken_runs(
    expectation: Expectation, choices: Sequence[tuple[int, int]], tail: set[int], names: Sequence[str]
) -> list[Outputs]:
    model = expectation.model
    part, share = cut(model, tail) or model, _WITHIN_ROUNDING[expectation.coarsest]
    rewrite = Rewrite(part.proto)
    values = model.reference.values(model.index.nodes[at].input[place] for at, place in choices)
    arrays = {name: value.array() for name, value in values.items() if isinstance(value, Value)}
    floors = _floors(expectation, arrays)

    def shaken(floor: str, moves_zeros: bool, tensor: str) -> str:
        size = rewrite.op("Abs", tensor)
        floor = floor if moves_zeros else rewrite.op("Mul", floor, rewrite.op("Sign", size))
        most = rewrite.op("Add", rewrite.op("Mul", size, rewrite.constant(share)), floor)
        moved = rewrite.op("Add", tensor, rewrite.op("Mul", most, rewrite.noise(tensor, 1.0)))
        return rewrite.op("Where", rewrite.op("IsNaN", moved), tensor, moved)

    for at, place in choices:
        node = rewrite.index.nodes[rewrite.index.producer[model.index.writes[at][0]]]
        name = node.input[place]
        change = partial(shaken, rewrite.constant(floors[name]), node.op_type in SELECTIONS)
        node.input[place] = rewrite.in_float32(name, arrays[name].dtype, change)
    with model.workspace.evaluator.holding(rewrite.finish(names)) as infer:
        return [infer(part.samples[0]) for _ in range(_RUNS)]


def _floors(expectation: Expectation, arrays: Outputs) -> dict[str, float]:
    """How far rounding can move even the smallest value of each tensor.

    In float16 that is also what has built up in the layers before. More than a float output may have is no tie.
    """
    typical = {name: _typical_size(array) for name, array in arrays.items()}
    floors = {name: _WITHIN_ROUNDING[expectation.coarsest] * size for name, size in typical.items()}
    if expectation.coarsest == FLOAT16:
        with contextlib.closing(expectation.runs(list(arrays))) as runs:
            for name, simulated in next(runs).items():
                if simulated.shape == arrays[name].shape:
                    with np.errstate(invalid="ignore"):
                        built_up = _TYPICAL_ERRORS * _typical_size(simulated - arrays[name], otherwise=0)
                    floors[name] = max(floors[name], min(built_up, TOLERANCES[FLOAT16][0] * typical[name]))
    return floors


def _typical_size(values: Array, otherwise: float = 1) -> float:
    """The median of the sizes that are not 0, which a mask's few huge values do not move."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(np.float64))
    return float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else otherwise
