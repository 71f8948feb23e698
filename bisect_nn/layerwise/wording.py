"""The sentences that the terminal and the page share."""

from collections.abc import Iterator

from bisect_nn.failure.accuracy import Fault, cause_text
from bisect_nn.layerwise.result import AccuracyReport, Widening
from bisect_nn.text.units import counted


def verdict_line(report: AccuracyReport) -> str:
    if report.sqnr_db is None:
        return f"the model gives no numbers to measure: {report.summary}"
    expected = report.expected_sqnr_db
    beside = "" if expected is None else f", where {report.precision} on the CPU gives {expected:.1f} dB"
    return f"{'good enough' if report.passes else 'not good enough'}: {report.sqnr_db:.1f} dB on the toolchain{beside}"


def cause_lines(report: AccuracyReport) -> Iterator[str]:
    if not report.passes and report.sqnr_db is not None:
        yield cause_text(report.cause, report.why)
    if report.cause is Fault.TOOLCHAIN:
        yield "for a ticket, run nnbisect without `accuracy`, with --compare and the same options"


def widening_lines(found: Widening, layer_count: int) -> Iterator[str]:
    yield (
        f"{found.layers} of {counted(layer_count, 'layer')} ({counted(len(found.nodes), 'node')}) in higher precision "
        f"give {found.sqnr_db:.1f} dB and a cosine of {found.cosine:.6f} on the toolchain"
    )
    if not found.finished:
        yield "fewer may do, as the runs ended first. Raise --max-runs to go on"
    if found.offload and found.offload.nodes < found.offload.total:
        yield f"it then has {found.offload}"
    for trial in found.held_out:
        result = "gives no numbers" if trial.sqnr_db is None else f"has {trial.sqnr_db:.1f} dB"
        verdict = "meets" if trial.passes else "MISSES"
        yield f"sample {trial.sample}, which the search did not use, {result} and {verdict} the target"
    if not found.held_out:
        yield "it was not checked on a sample that the search did not use"
