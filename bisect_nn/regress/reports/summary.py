"""The schema of summary.json. The other reports of a regression run are rendered from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from bisect_nn.failure.offload import Offload
from bisect_nn.regress.state.baseline import State
from bisect_nn.regress.state.store import Measures, Past

FORMAT = 1


class CauseState(str, Enum):
    NEW = "new"
    FIXED = "fixed"
    KNOWN = "known"
    UNDECIDED = "undecided"
    FIXED_EARLIER = "fixed earlier"


@dataclass(frozen=True)
class ToolchainSummary:
    name: str
    version: str
    previous_version: str
    baseline: bool
    """True if this run recorded the toolchain's baseline."""
    problem: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class CellSummary:
    model: str
    toolchain: str
    state: State
    red: bool
    """True if it has a failure that is neither fixed nor accepted, even if this run was flaky or undecided."""
    summary: str
    was: str
    """The earlier failure: the accepted one if this run's differs, or the one that keeps an unclear cell red."""
    signature: str
    cause: str | None
    broken: bool
    """True if the model or the toolchain must be mended before the cell can run."""
    runs: int
    failed_runs: int
    seconds: float
    offloaded: Sequence[int] | None
    version: str
    content: str
    log: str
    history: Sequence[Past]
    measures: Measures
    as_given: Offload | None
    """The offload of the file as given, where its shapes were pinned for the run and that changed it."""


@dataclass(frozen=True)
class CauseSummary:
    id: str
    toolchain: str
    state: CauseState
    summary: str
    signature: str
    models: Sequence[str]
    """The models that fail for this cause, or that stopped doing so in this run."""
    bundle: str | None
    """This path and the next two are relative to the output folder."""
    archive: str | None
    report: str | None
    source: str
    source_nodes: int
    nodes: int | None
    op_types: Sequence[str]
    culprits: Sequence[str]
    notes: Sequence[str]
    safe_to_post: bool = False
    """False also where there is no bundle. A note says why."""


@dataclass(frozen=True)
class NightSummary:
    night: int
    date: str
    versions: Mapping[str, str]
    counts: Mapping[str, int]


@dataclass(frozen=True)
class Summary:
    """The result of a regression run. Unlike the bundles, it has the models' own names and logs in it."""

    format: int
    nnbisect: str
    suite: str
    night: int
    date: str
    exit_status: int
    headline: str
    counts: Mapping[str, int]
    toolchains: Sequence[ToolchainSummary]
    causes: Sequence[CauseSummary]
    cells: Sequence[CellSummary]
    earlier_nights: Sequence[NightSummary]
