"""Decide whose fault a wrong output is. Only what the toolchain adds to the precision's error is its bug."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bisect_nn.failure import Kind
from bisect_nn.failure.accuracy import Fault, measure
from bisect_nn.failure.compare import LIMIT_DB, Mismatch, Tolerance, has_shape_of, is_exact
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.precision.expectation import Expectation
from bisect_nn.precision.formats import FLOAT16, FLOAT32
from bisect_nn.precision.overflow import harmful_overflow, out_of_range
from bisect_nn.precision.simulation import Outputs
from bisect_nn.precision.ties import Settled

# A toolchain may have twice the error of the same quantized model. In floats it may have four times that of
# the simulation, which rounds each op's result but not the sums inside it.
_QUANTIZED_MARGIN_DB, _FLOAT_MARGIN_DB = 6.0, 12.0
_FINER_THAN_8_BITS_DB = 50.0
# Under this an output is mostly noise, and it says nothing how much further off the toolchain is.
_GARBAGE_DB = 3.0
_MORE_WRONG_LABELS = 4


@dataclass(frozen=True)
class Diagnosis:
    fault: Fault
    why: str


class Diagnoser:
    def __init__(
        self, expectation: Expectation, tolerance: Tolerance, outputs: Settled, rounded: Collection[str]
    ) -> None:
        self._expectation, self._tolerance, self._rounded = expectation, tolerance, rounded
        self._outputs, self._expected = outputs, outputs.expected

    def diagnose(self, mismatches: Sequence[Mismatch]) -> dict[str, Diagnosis]:
        """A diagnosis for each of these outputs, by name."""
        expectation, names = self._expectation, [mismatch.output for mismatch in mismatches]
        if not expectation.can_be_computed:
            why = (
                "the toolchain does not hand over its quantized model, so quantization noise looks like a bug"
            )
            return {one.output: self._unknown(one, why) for one in mismatches}
        first: Outputs = {}
        explained: dict[str, Outputs] = {}
        try:
            with contextlib.closing(expectation.runs(names)) as runs:
                for run in map(self._outputs.without_ties, runs):
                    first = first or run
                    left = (one for one in mismatches if one.output not in explained)
                    explained.update({one.output: run for one in left if self._explains(run, one)})
                    if len(explained) == len(names):
                        break
        except EvaluationError as error:
            if not first and (expectation.precision != FLOAT32 or expectation.quantized):
                why = f"{expectation.subject} does not run ({error})"
                return {one.output: self._unknown(one, why) for one in mismatches}
        return {
            one.output: self._precision(one, explained[one.output])
            if one.output in explained
            else self._toolchain(one, first)
            for one in mismatches
        }

    def _explains(self, run: Outputs, mismatch: Mismatch) -> bool:
        name, actual = mismatch.output, self._outputs.actual
        want, simulated = self._expected[name], run[name]
        own = next(iter(self._tolerance.mismatches({name: want}, run, self._rounded)), None)
        own_kind = own.kind if own else Kind.WRONG_NUMBERS
        if name not in actual or own_kind != mismatch.kind:
            return False
        if mismatch.kind != Kind.WRONG_NUMBERS:
            return True
        if is_exact(want.dtype, name in self._rounded):
            return bool(own and own.share * _MORE_WRONG_LABELS >= mismatch.share)
        floor = measure(want, simulated).sqnr_db
        is_coarse = self._expectation.is_quantized and floor < _FINER_THAN_8_BITS_DB
        margin = _QUANTIZED_MARGIN_DB if is_coarse else _FLOAT_MARGIN_DB
        return floor < _GARBAGE_DB or measure(want, actual[name]).sqnr_db >= floor - margin

    def _precision(self, mismatch: Mismatch, run: Outputs) -> Diagnosis:
        name, model = mismatch.output, self._expectation.model
        why, want = f"{self._expectation.subject} {self._result(name, run)}", self._expected[name]
        if self._expectation.coarsest == FLOAT16 and has_shape_of(want, run[name]):
            with contextlib.suppress(EvaluationError):
                sqnr, saturates = measure(want, run[name]).sqnr_db, mismatch.kind != Kind.NAN
                if overflow := harmful_overflow(model, out_of_range(model), {name: want}, sqnr, saturates):
                    why = f"{overflow}; {why}"
        return Diagnosis(Fault.PRECISION, why)

    def _toolchain(self, mismatch: Mismatch, run: Outputs) -> Diagnosis:
        if not self._expectation.is_complete:
            return self._unknown(mismatch, "float16 is not simulated inside the model's bodies and functions")
        if not run:
            return Diagnosis(Fault.TOOLCHAIN, "it computes in float32, as the reference does")
        return Diagnosis(Fault.TOOLCHAIN, f"{self._expectation.subject} {self._result(mismatch.output, run)}")

    def _unknown(self, mismatch: Mismatch, why: str) -> Diagnosis:
        if mismatch.kind == Kind.WRONG_SHAPE:
            return Diagnosis(Fault.TOOLCHAIN, "")
        return Diagnosis(Fault.UNKNOWN, why)

    def _result(self, name: str, run: Outputs) -> str:
        want = self._expected[name]
        own = next(iter(self._tolerance.mismatches({name: want}, run, self._rounded)), None)
        if own and own.kind != Kind.WRONG_NUMBERS:
            return "has NaN or infinite values there" if own.kind == Kind.NAN else "has another shape there"
        if is_exact(want.dtype, name in self._rounded):
            return f"has {own.share:.1%} of those values wrong" if own else "has all those values right"
        sqnr = measure(want, run[name]).sqnr_db
        return "is exact there" if sqnr == LIMIT_DB else f"has an SQNR of {sqnr:.1f} dB there"
