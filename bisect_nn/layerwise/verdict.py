"""The first part of the report: how far off the outputs are, and whose fault that is."""

import contextlib
from dataclasses import replace

from bisect_nn.failure import Kind
from bisect_nn.failure.accuracy import Fault, measure
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.layerwise.bench import Measured
from bisect_nn.layerwise.result import AccuracyReport
from bisect_nn.precision.expectation import Expectation
from bisect_nn.precision.formats import FLOAT16
from bisect_nn.precision.overflow import harmful_overflow, out_of_range


def verdict_on(measured: Measured, expectation: Expectation) -> AccuracyReport:
    outcome, seen = measured.outcome, measured.outcome.observation
    cause = Fault.NONE if measured.passes else outcome.fault or Fault.TOOLCHAIN
    why = outcome.mismatch.why if outcome.mismatch else ""
    report = AccuracyReport(measured.passes, outcome.summary, cause, why, measured.sqnr_db)
    report = replace(report, accuracy=seen.accuracy, precision=expectation.coarsest, version=seen.version)
    if not (measured.outputs and expectation.can_be_computed):
        return report
    model = expectation.model
    expected = {
        name: value.array() for name, value in model.expected_outputs().items() if name in measured.outputs
    }
    with contextlib.suppress(EvaluationError):
        with contextlib.closing(expectation.runs(list(expected))) as runs:
            run = next(runs)
        found = (
            measure(want, run[name]).sqnr_db for name, want in expected.items() if want.size == run[name].size
        )
        report = replace(report, expected_sqnr_db=min(found, default=None))
        if cause is Fault.PRECISION and expectation.coarsest == FLOAT16 and measured.sqnr_db is not None:
            saturates = outcome.kind is not Kind.NAN
            overflow = harmful_overflow(model, out_of_range(model), expected, measured.sqnr_db, saturates)
            report = replace(report, overflow=overflow)
    return report
