"""Reduce a case with nnbisect, have the result judged, and keep it all in the case's folder."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import onnx

from scripts.field.case import Case, WrongNumbers
from scripts.field.claims import Audit, Claim, more_places
from scripts.field.subject import Subject
from scripts.field.toolchain import RUNNERS
from scripts.toolchains import python_for

MAX_RUNS = 150
_RACE_MAX_RUNS = 400


@dataclass(frozen=True)
class Measurement:
    model_nodes: int
    starts: int
    """How often the command was started, by our own count."""
    wall: float
    status: int
    """nnbisect's exit status. Unless it is 0, there is no bundle and so nothing below."""
    same_failure: bool = False
    nodes: int = 0
    bytes: int = 0
    minimal: bool = False
    runs: int = 0
    """By nnbisect's count, which includes its runs on other toolchains."""
    kept: int = 0
    more_places: int = 0
    workaround: str = ""
    claims: list[Claim] = field(default_factory=list)

    @property
    def all_runs(self) -> int:
        return max(self.runs, self.starts)

    def of_kind(self, *kinds: str) -> list[Claim]:
        return [claim for claim in self.claims if claim.kind in kinds]


def command(case: Case, output: Path, max_runs: int = MAX_RUNS, scripted: bool = True) -> list[str]:
    """nnbisect's command line. It needs the variables of the case's toolchain."""
    words = [sys.executable, "-m", "bisect_nn", str(case.model())]
    if not scripted:
        python = ["--python", str(python_for(case.toolchain.environment))] * ("--backend" in case.own_flags)
        words += [*case.own_flags, *python, "--no-explain", "--no-workaround"]
    elif case.backend:
        words += ["--backend", case.backend, "--python", str(python_for(case.toolchain.environment))]
    else:
        words += ["--cmd", shlex.join([str(RUNNERS / "counted.sh"), *case.toolchain.words()])]
    words += ["--compare"] * isinstance(case.cause, WrongNumbers)
    words += ["--timeout", f"{case.timeout}s"] * bool(case.timeout)
    words += ["--memory", f"{case.megabytes}M"] * bool(case.megabytes)
    for number, sample in enumerate(case.samples() if case.data_flag else ()):
        np.savez(file := case.model().with_suffix(f".{number}.npz"), **sample)
        words += [str(case.data_flag), str(file)]
    cap = max(max_runs, _RACE_MAX_RUNS) if "--repeat" in case.flags else max_runs
    return [*words, *case.flags, "--max-runs", str(cap), "-o", str(output)]


def reduce(case: Case, folder: Path, max_runs: int = MAX_RUNS, scripted: bool = True) -> None:
    """Start afresh in `folder`. It gets nnbisect's output, log and JSON, and the time and count of starts."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    words, starts = [*command(case, folder / "out", max_runs, scripted), "--json"], folder / "starts.txt"
    starts.touch()
    env = os.environ | case.toolchain.variables() | {"FIELD_STARTS": str(starts)}
    with (folder / "log.txt").open("w") as log, (folder / "result.json").open("w") as result:
        print(shlex.join(words), file=log, flush=True)
        start = time.monotonic()
        status = subprocess.call(words, env=env, stdin=subprocess.DEVNULL, stdout=result, stderr=log)
    run = {"wall": time.monotonic() - start, "status": status, "starts": starts.stat().st_size}
    (folder / "run.json").write_text(json.dumps(run))


def is_reduced(folder: Path) -> bool:
    return (folder / "run.json").exists()


def measure(case: Case, folder: Path) -> Measurement:
    """Judge the reduction that is in `folder`, and store the result there."""
    facts = json.loads((folder / "run.json").read_text())
    facts["model_nodes"] = len(Subject(onnx.load(case.model()), {}).nodes)
    if not facts["status"]:
        result = json.loads((folder / "result.json").read_text())
        audit = Audit(case, folder / "out", result)
        workaround = (result["workaround"] or {}).get("found")
        facts |= {
            "same_failure": audit.verdict().allows("same failure"),
            "nodes": len(audit.reduced.nodes),
            "bytes": audit.reduced.model.ByteSize(),
            "minimal": result["minimal"],
            "runs": result["runs"],
            "kept": len(result["kept"]),
            "more_places": more_places(result),
            "workaround": workaround["kind"] if workaround else "",
            "claims": audit.claims(),
        }
    measurement = Measurement(**facts)
    (folder / "measurement.json").write_text(json.dumps(asdict(measurement), indent=1))
    return measurement


def load(folder: Path) -> Measurement | None:
    if not (folder / "measurement.json").exists():
        return None
    stored = json.loads((folder / "measurement.json").read_text())
    return Measurement(**stored | {"claims": [Claim(**claim) for claim in stored["claims"]]})
