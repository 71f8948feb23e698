"""The offline page, with a plot of where the noise comes from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bisect_nn.bundle.report.render import make_environment
from bisect_nn.failure.accuracy import sqnr_of
from bisect_nn.layerwise import wording
from bisect_nn.layerwise.result import AccuracyReport

PAGE = "accuracy.html"
_LEFT, _WIDTH, _TOP, _HEIGHT = 56, 1000, 12, 240
_SPAN_DB, _TICK_DB, _FLOOR_DB = 50, 10, -20
_MARKED = 3


@dataclass(frozen=True)
class _Bar:
    x: float
    y: float
    title: str
    rank: int | None
    """Its place in the ranking, if it is one of the first."""


@dataclass(frozen=True)
class _Plot:
    bars: Sequence[_Bar]
    bar_width: float
    ticks: Sequence[tuple[float, int]]
    target: float | None
    left: int = _LEFT
    right: int = _LEFT + _WIDTH
    bottom: int = _TOP + _HEIGHT


def page_text(
    report: AccuracyReport, profile: Sequence[tuple[str, str, float]], toolchain: str, min_sqnr: float | None
) -> str:
    return (
        make_environment(str(__package__))
        .get_template(f"{PAGE}.j2")
        .render(
            report=report,
            toolchain=toolchain,
            verdict=wording.verdict_line(report),
            causes=list(wording.cause_lines(report)),
            widening=list(wording.widening_lines(report.widening, report.layer_count))
            if report.widening
            else [],
            plot=_plot(report, profile, min_sqnr) if profile else None,
        )
    )


def _plot(report: AccuracyReport, profile: Sequence[tuple[str, str, float]], min_sqnr: float | None) -> _Plot:
    """The axis runs downwards, so that a layer that does more harm has a taller bar."""
    sqnrs = [sqnr_of(noise) for _, _, noise in profile]
    top = max(
        _TICK_DB * math.floor(min(*sqnrs, math.inf if min_sqnr is None else min_sqnr) / _TICK_DB), _FLOOR_DB
    )
    span = max(_SPAN_DB, _TICK_DB * math.ceil((sorted(sqnrs)[len(sqnrs) // 2] - top) / _TICK_DB + 1))

    def y(sqnr: float) -> float:
        return round(_TOP + _HEIGHT * min(max((sqnr - top) / span, 0), 1), 1)

    ranks = {layer.nodes[0]: at for at, layer in enumerate(report.layers[:_MARKED], 1)}
    step = _WIDTH / len(profile)
    bars = [
        _Bar(round(_LEFT + at * step, 2), y(sqnr), f"{op_type} {name}: {sqnr:.1f} dB", ranks.get(name))
        for at, ((name, op_type, _), sqnr) in enumerate(zip(profile, sqnrs, strict=True))
    ]
    ticks = [(y(sqnr), sqnr) for sqnr in range(top, top + span + 1, _TICK_DB * math.ceil(span / 100))]
    return _Plot(bars, round(step * 0.85, 2), ticks, None if min_sqnr is None else y(min_sqnr))
