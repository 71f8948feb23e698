"""Run nnbisect on a case through its command, with no hints."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

from scripts.benchmark import trace
from scripts.benchmark.cases import Case
from scripts.benchmark.judge import judge
from scripts.benchmark.measurement import Measurement, Reduction, measure
from scripts.benchmark.view import View
from scripts.real_models import shape_arguments

NNBISECT = str(Path(sys.executable).with_name("nnbisect"))
FLAGS = ["--no-explain", "--no-workaround", "--json"]


def run(case: Case, folder: Path, *, seed: int = 0, delay: float = 0, jobs: int = 1) -> Measurement:
    """`folder` must be empty. It keeps the trace, nnbisect's log and its output."""
    model, record, output = case.model(), folder / "trace.jsonl", folder / "out"
    template = [*case.toolchain(record, seed=seed, delay=delay), "{model}", *["{inputs}"] * case.reads_inputs]
    command = [NNBISECT, str(model), "--cmd", shlex.join(template), "-o", str(output), *FLAGS]
    command += shape_arguments(case.shapes) + ["-j", str(jobs)] * (jobs > 1)
    with (folder / "log.txt").open("w") as log:
        print(shlex.join(command), file=log, flush=True)
        start = time.monotonic()
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode
        wall = time.monotonic() - start
    original = View(model)
    if status:
        result = Reduction(len(original.nodes), original.bytes(), False, note=f"exit status {status}")
    else:
        final = judge(case, output / "repro/model.onnx", output / "repro/inputs.npz")
        zipped = (output / "repro.zip").stat().st_size
        result = Reduction(final.nodes, final.bytes, final.verdict is trace.Verdict.TARGET, zipped)
    return measure(len(original.nodes), result, trace.read(record), wall)
