"""One tool's figures on one case, and their store in the cache."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from scripts.benchmark.trace import Check, Run, Verdict, busy_seconds


@dataclass(frozen=True)
class Reduction:
    """What a tool ended with."""

    nodes: int
    bytes: int
    same_failure: bool
    zipped: int | None = None
    note: str = ""


@dataclass(frozen=True)
class Measurement:
    model_nodes: int
    result: Reduction
    runs_to_result: int
    """Runs until a model with the result's node count first failed."""
    sent_to_result: float
    """Nodes in those runs, over the model's."""
    runs: int
    sent: float
    invalid: int
    ill_shaped: int
    wall: float
    harness: float
    """Wall time during which the toolchain was not running."""
    wall_to_result: float | None = None
    runs_to_bundle: int | None = None
    """Runs that had started when a scrubbed bundle first appeared."""
    phases: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """The runs of each phase and pass, by nnbisect's own count."""

    @property
    def harness_per_run(self) -> float | None:
        return self.harness / self.runs if self.runs else None


def measure(model_nodes: int, result: Reduction, runs: list[Run], wall: float) -> Measurement:
    hits = (i for i, run in enumerate(runs, 1) if run.verdict is Verdict.TARGET and run.nodes <= result.nodes)
    reached = next(hits, len(runs))
    return Measurement(
        model_nodes=model_nodes,
        result=result,
        runs_to_result=reached,
        sent_to_result=sum(run.nodes for run in runs[:reached]) / model_nodes,
        runs=len(runs),
        sent=sum(run.nodes for run in runs) / model_nodes,
        invalid=sum(run.check is Check.INVALID for run in runs),
        ill_shaped=sum(run.check is Check.ILL_SHAPED for run in runs),
        wall=wall,
        harness=wall - busy_seconds(runs),
    )


def load(store: Path) -> dict[str, Measurement]:
    rows = json.loads(store.read_text()) if store.exists() else {}
    return {name: Measurement(**row | {"result": Reduction(**row["result"])}) for name, row in rows.items()}


def save(store: Path, case: str, measurement: Measurement) -> None:
    rows = {name: asdict(each) for name, each in (load(store) | {case: measurement}).items()}
    store.write_text(json.dumps(rows, indent=1))
