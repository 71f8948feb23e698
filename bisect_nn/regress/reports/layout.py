"""The model-by-toolchain table that every report shows."""

from dataclasses import dataclass

from bisect_nn.regress.reports.summary import CauseSummary, CellSummary, Summary
from bisect_nn.regress.state.baseline import State
from bisect_nn.text.units import counted

_OPS_SHOWN = 8


@dataclass(frozen=True)
class GridRow:
    model: str
    cells: list[CellSummary | None]
    """One for each toolchain, or None where it does not run the model."""

    @property
    def rank(self) -> int:
        return min(0 if cell.red else list(State).index(cell.state) for cell in self.cells if cell)

    @property
    def quiet(self) -> bool:
        return all(cell is None or cell.state is State.PASSING for cell in self.cells)


def rows(summary: Summary) -> list[GridRow]:
    """The table's rows, with those that need attention first."""
    cells = {(cell.model, cell.toolchain): cell for cell in summary.cells}
    models = dict.fromkeys(cell.model for cell in summary.cells)
    table = [GridRow(model, [cells.get((model, one.name)) for one in summary.toolchains]) for model in models]
    return sorted(table, key=lambda row: row.rank)


def label(cell: CellSummary) -> str:
    text = cell.state.value
    if cell.state is State.FLAKY:
        text += f" ({cell.failed_runs} of {cell.runs} failed)"
    return f"{text}, still red" if cell.red and cell.state not in (State.NEW, State.CHANGED) else text


def unexplained(summary: Summary) -> list[CellSummary]:
    """The cells that need a line of their own, because no cause and no toolchain problem explains them."""
    problems = {toolchain.problem for toolchain in summary.toolchains}
    return [
        cell
        for cell in summary.cells
        if cell.state not in (State.PASSING, State.FIXED)
        and cell.summary not in problems
        and (cell.cause is None or cell.state in (State.FLAKY, State.UNDECIDED))
    ]


def shrinkage(cause: CauseSummary) -> str:
    ops = ", ".join(cause.op_types[:_OPS_SHOWN]) + (", ..." if len(cause.op_types) > _OPS_SHOWN else "")
    sizes = f"{cause.source_nodes:,} -> {counted(cause.nodes or 0, 'node')}"
    return f"{ops} ({sizes})" if ops else sizes
