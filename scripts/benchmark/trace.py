"""The toolchain's own record of its runs. Every figure of the benchmark comes from it, for every tool."""

import json
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path


class Verdict(str, Enum):
    TARGET = "target"
    OTHER = "other"
    PASS = "pass"


class Check(str, Enum):
    """What onnx.checker made of a model."""

    VALID = "valid"
    ILL_SHAPED = "ill-shaped"
    """Only the full check, which infers types and shapes, objects."""
    INVALID = "invalid"


@dataclass(frozen=True)
class Run:
    nodes: int
    bytes: int
    check: Check
    verdict: Verdict
    start: float
    end: float
    observing: float = 0.0
    """The seconds of the run that went into watching a real toolchain, which its user would not spend."""


def append(path: Path, run: Run) -> None:
    with path.open("a") as file:
        file.write(json.dumps(asdict(run)) + "\n")


def read(path: Path) -> list[Run]:
    # The last piece is empty, or a line that is still being written.
    rows = map(json.loads, path.read_text().split("\n")[:-1]) if path.exists() else []
    return [Run(**row | {"check": Check(row["check"]), "verdict": Verdict(row["verdict"])}) for row in rows]


def busy_seconds(runs: list[Run]) -> float:
    """How long at least one run was in progress."""
    total = covered = 0.0
    for run in sorted(runs, key=lambda run: run.start):
        total += max(0.0, run.end - max(run.start, covered))
        covered = max(covered, run.end)
    return total
