"""The jobs of a regression run, and the pool that runs them.

Each job is a plain value that can go to another machine.
"""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bisect_nn.reduction.plan import Plan
from bisect_nn.reduction.result import Reduction
from bisect_nn.regress.state.record import Attempts, Blocker, RunRecord
from bisect_nn.regress.suite import ModelEntry, ToolchainEntry


@dataclass(frozen=True)
class ToolchainHealth:
    """What running a trivial model showed about a toolchain."""

    version: str = ""
    stamp: str = ""
    """A hash that changes with the toolchain and its settings."""
    problem: str = ""
    fault: Blocker | None = None
    is_identified: bool = False
    """True if it states its version or has a cache key. An upgrade of any other may leave the stamp as it was."""
    notes: Sequence[str] = ()
    """Warnings about its settings."""


@dataclass(frozen=True)
class CellJob:
    toolchain: ToolchainEntry
    model: ModelEntry
    version: str
    """The toolchain's version when the regression run began."""
    expected: RunRecord | None = None
    """The expected result, or None for a pass. Any other result is run again to confirm it."""
    reruns: int = 0
    accepted: RunRecord | None = None
    """A decline from this result is unexpected too."""
    ours: bool = False
    """True if the model is a repro that this suite made for this toolchain."""


@dataclass(frozen=True)
class ReduceJob:
    toolchain: ToolchainEntry
    model: ModelEntry
    plan: Plan
    folder: Path


@dataclass(frozen=True)
class NotReduced:
    problem: str


class Pool(Protocol):
    def check(self, toolchain: ToolchainEntry) -> ToolchainHealth: ...

    def run(self, jobs: Sequence[CellJob]) -> Generator[tuple[int, Attempts], None, None]:
        """Each job's position and result, as they finish."""

    def reduce(self, jobs: Sequence[ReduceJob]) -> Iterable[tuple[int, Reduction | NotReduced]]:
        """Each job's position and result. Each job's folder is filled on this machine."""

    def reductions_at_once(self) -> int: ...

    def close(self) -> None: ...
