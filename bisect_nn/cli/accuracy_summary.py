"""What `accuracy` prints."""

import shlex
from collections.abc import Iterator

from bisect_nn.cli.rows import Row, accuracy_rows, listed, text_of
from bisect_nn.layerwise import wording
from bisect_nn.layerwise.result import AccuracyReport, Layer, Widening
from bisect_nn.text.units import counted

_LAYERS_SHOWN, _LONGEST_OPTIONS = 5, 300


def accuracy_summary(report: AccuracyReport, verbose: bool) -> str:
    return text_of(_rows(report, verbose))


def _rows(report: AccuracyReport, verbose: bool) -> Iterator[Row]:
    if report.version:
        yield "Toolchain", report.version
    yield "Verdict", wording.verdict_line(report)
    yield from accuracy_rows(report.accuracy, verbose)
    yield from listed("Cause", wording.cause_lines(report))
    yield from listed(
        "Layers", map(_layer_line, report.layers[: None if verbose else _LAYERS_SHOWN]), verbose
    )
    if found := report.widening:
        yield from listed("Widen", [*wording.widening_lines(found, report.layer_count), _use(found)])
    yield "Page", f"{report.page} ({counted(report.runs, 'run')}, {report.seconds:.0f} s)"


def _layer_line(layer: Layer) -> str:
    real = layer.toolchain_gain_db
    confirmed = "" if real is None else f" ({real:+.1f} dB on the toolchain, with its readers)"
    more = f" and {counted(len(layer.nodes) - 1, 'more node')}" if len(layer.nodes) > 1 else ""
    return f"{layer.gain_db:+5.1f} dB  {layer.op_type} {layer.nodes[0]!r}{more}{confirmed}"


def _use(found: Widening) -> str:
    if found.model:
        return f"use {found.model}"
    flags = " ".join(f"--option {shlex.quote(f'{key}={value}')}" for key, value in found.options.items())
    return f"use {flags}" if len(flags) <= _LONGEST_OPTIONS else f"use the options in {found.options_file}"
