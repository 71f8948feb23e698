"""Run nnbisect on a case through its command, with no hints."""

import json
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scripts.benchmark import trace
from scripts.benchmark.cases import Case
from scripts.benchmark.judge import judge
from scripts.benchmark.measurement import Measurement, Reduction, measure
from scripts.benchmark.view import View
from scripts.real_models import shape_arguments

NNBISECT = str(Path(sys.executable).with_name("nnbisect"))


@dataclass(frozen=True)
class Timed:
    """One nnbisect command. The times are those of `time.monotonic`."""

    start: float
    bundled: float
    """When `repro.zip` first appeared, or the end if it never did."""
    end: float
    status: int
    report: dict[str, Any]


def timed(case: Case, folder: Path, *flags: str) -> Timed:
    """`folder` must be empty. It keeps nnbisect's log and its output."""
    command = [NNBISECT, str(case.model()), "-o", str(folder / "out"), *shape_arguments(case.shapes), *flags]
    command += ["--no-workaround", "--json", "-v"]
    with (folder / "log.txt").open("w") as log, (folder / "result.json").open("w") as printed:
        print(shlex.join(command), file=log, flush=True)
        start = time.monotonic()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=printed, stderr=log)
        while process.poll() is None and not (folder / "out/repro.zip").exists():
            time.sleep(0.01)
        bundled, status = time.monotonic(), process.wait()
    report = {} if status else json.loads((folder / "result.json").read_text())
    return Timed(start, bundled, time.monotonic(), status, report)


def judged(case: Case, folder: Path, done: Timed) -> Reduction:
    """The bundle's model, run once more by the benchmark."""
    if done.status:
        original = View(case.model())
        return Reduction(len(original.nodes), original.bytes(), False, note=f"exit status {done.status}")
    final = judge(case, folder / "out/repro/model.onnx", folder / "out/repro/inputs.npz")
    zipped, note = (
        (folder / "out/repro.zip").stat().st_size,
        "" if done.report["minimal"] else "not called minimal",
    )
    return Reduction(final.nodes, final.bytes, final.verdict is trace.Verdict.TARGET, zipped, note)


def run(case: Case, folder: Path, *flags: str, delay: float = 0) -> Measurement:
    """Reduce with the case's toolchain as `--cmd`, whose trace stays in `folder`."""
    record = folder / "trace.jsonl"
    template = [
        *case.toolchain(record, seed=case.seed, delay=delay),
        "{model}",
        *["{inputs}"] * case.reads_inputs,
    ]
    done = timed(case, folder, "--cmd", shlex.join(template), *flags)
    runs = trace.read(record)
    return replace(
        measure(len(View(case.model()).nodes), judged(case, folder, done), runs, done.end - done.start),
        runs_to_bundle=sum(run.start < done.bundled for run in runs),
        phases=done.report.get("runs_by_phase", {}),
    )
