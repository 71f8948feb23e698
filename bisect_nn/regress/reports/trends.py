"""A cell's offload and accuracy over the nights, as text and as the points of a small chart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bisect_nn.failure.compare import LIMIT_DB
from bisect_nn.failure.offload import Offload
from bisect_nn.regress.reports.summary import CellSummary
from bisect_nn.regress.state.store import Measures

_STEP, _HEIGHT, _MARGIN = 8, 14, 3
# A chart spans at least this much, so that a change within the noise looks flat.
_LEAST_SPAN_DB = 24.0


@dataclass(frozen=True)
class Point:
    x: int
    y: float
    title: str


@dataclass(frozen=True)
class Trend:
    text: str
    """Tonight's value."""
    points: list[Point]

    @property
    def size(self) -> tuple[int, int]:
        return self.points[-1].x + _MARGIN, _HEIGHT + 2 * _MARGIN


def trends(cell: CellSummary, night: int) -> Iterator[Trend]:
    nights = [*((past.night, past.measures) for past in cell.history), (night, cell.measures)]
    shares = [(n, m.offloaded / m.total, m) for n, m in nights if m.offloaded is not None and m.total]
    if shares:
        yield _trend(shares, 0, 1, offload_text, cell.measures)
    if sqnrs := [(n, m.sqnr_db, m) for n, m in nights if m.sqnr_db is not None]:
        values = [value for _, value, _ in sqnrs]
        yield _trend(
            sqnrs, min(*values, max(values) - _LEAST_SPAN_DB), max(values), accuracy_text, cell.measures
        )


def offload_text(measures: Measures) -> str:
    if measures.offloaded is None or measures.total is None:
        return ""
    return str(Offload(measures.offloaded, measures.total, measures.partitions))


def accuracy_text(measures: Measures) -> str:
    if measures.sqnr_db is None:
        return ""
    if abs(measures.sqnr_db) == LIMIT_DB:
        return "outputs equal to the reference" if measures.sqnr_db > 0 else "an output with no signal left"
    return f"SQNR {measures.sqnr_db:.1f} dB, cosine {measures.cosine:.4f}"


def _trend(
    values: list[tuple[int, float, Measures]],
    low: float,
    high: float,
    text: Callable[[Measures], str],
    tonight: Measures,
) -> Trend:
    points = [
        Point(
            _MARGIN + _STEP * at,
            round(_MARGIN + _HEIGHT * (high - value) / (high - low), 1),
            f"Night {night}: {text(measures)}",
        )
        for at, (night, value, measures) in enumerate(values)
    ]
    return Trend(text(tonight) or "not measured tonight", points)
