"""Run `polygraphy debug reduce` on a case, with all the help that its documentation recommends."""

import math
import os
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bisect_nn.toolchain.environments import environment
from scripts.benchmark import trace
from scripts.benchmark.cases import Case
from scripts.benchmark.judge import judge
from scripts.benchmark.measurement import Measurement, Reduction, measure
from scripts.benchmark.trace import Verdict
from scripts.benchmark.view import View
from scripts.samples.triggers import freeze

REQUIREMENTS = ["polygraphy==0.53.6", "onnx-graphsurgeon==0.6.1", "colored", "sympy"]

# It runs the whole model in its own onnxruntime, so for these it gets a release that lacks the bug.
OLD_RUNTIME_CASES = ("ort_transpose_cast_matmul", "ort_qdq_conv_per_channel")

# Its made-up inputs lie between 0 and 1, which these cannot take.
VALUE_RANGES = {
    "silero_vad": "sr:[16000,16000]",
    "piper": "input_lengths:[16,16]",
    "kokoro": "speed:[1,1]",
}


@dataclass(frozen=True)
class Caps:
    linear_runs: int = 30
    seconds: float = 150
    """For each of its commands."""


def run(case: Case, folder: Path, caps: Caps) -> Measurement:
    """The attempt on the folded model, unless that goes wrong and the unfolded model does no worse."""
    values = _all_values(case, folder / "values.npz") if case.reads_inputs else None
    folded, finished = _Attempt(case, folder / "folded", caps, values).reduce(fold=True)
    if finished or folded.result.nodes <= case.smallest:
        return folded
    unfolded, _ = _Attempt(case, folder / "unfolded", caps, values).reduce(fold=False)
    unfolded = replace(
        unfolded, result=replace(unfolded.result, note=f"unfolded {unfolded.result.note}".strip())
    )
    return min(unfolded, folded, key=lambda each: (not each.result.same_failure, each.result.nodes))


class _Attempt:
    def __init__(self, case: Case, folder: Path, caps: Caps, values: Path | None) -> None:
        self._case, self._folder, self._caps, self._values = case, folder, caps, values
        self._record = folder / "trace.jsonl"
        self._program = _program(case)
        self._commands: list[tuple[float, float]] = []
        """When each of its commands started and ended."""
        folder.mkdir()

    def reduce(self, fold: bool) -> tuple[Measurement, bool]:
        """Also says whether it got through, as a search that meets a cap does."""
        model, note = self._prepare(fold)
        # Polygraphy is not charged for this look at the prepared model: it has no baseline run.
        failing = [judge(self._case, model, self._values)]
        if failing[0].verdict is not Verdict.TARGET:
            note = note or "preparation lost the failure"
        else:
            note = note or self._search(model)
            failing += [run for run in trace.read(self._record) if run.verdict is Verdict.TARGET]
        # It gets the smallest failing model that it ever made, even if it was stopped before saving one.
        best = min(failing, key=lambda run: (run.nodes, run.bytes))
        result = Reduction(best.nodes, best.bytes, best.verdict is Verdict.TARGET, note=note)
        for large in self._folder.glob("*.onnx"):
            large.unlink()
        size = len(View(self._case.model()).nodes)
        runs = trace.read(self._record)
        found = measure(size, result, runs, self._wall_until(math.inf))
        early = runs[: found.runs_to_result]
        waited = self._wall_until(early[-1].end if early else math.inf) - sum(run.observing for run in early)
        return replace(found, wall_to_result=waited), note in ("", "bisect capped", "linear capped")

    def _wall_until(self, moment: float) -> float:
        return sum(min(end, moment) - start for start, end in self._commands if start < moment)

    def _prepare(self, fold: bool) -> tuple[Path, str]:
        original, prepared = self._case.model(), self._folder / "prepared.onnx"
        shapes = [f"{name}:[{','.join(map(str, shape))}]" for name, shape in self._case.shapes.items()]
        options = ["--override-input-shapes", *shapes] * bool(shapes) + ["--fold-constants"] * fold
        if not options:
            return original, ""
        if trouble := self._call(["surgeon", "sanitize", str(original), "-o", str(prepared), *options]):
            return (original, f"preparation {trouble}" if fold else "")
        return prepared, ""

    def _search(self, model: Path) -> str:
        case = self._case
        options = [f"--fail-code={case.status}", *[f"--fail-regex={case.regex}"] * bool(case.regex)]
        if case.host in VALUE_RANGES:
            options += ["--val-range", VALUE_RANGES[case.host]]
        options += ["--check", *case.toolchain(self._record, seed=case.seed), "polygraphy_debug.onnx"]
        options += [str(self._values)] if self._values else []
        for mode, most in (("bisect", None), ("linear", self._caps.linear_runs)):
            output = self._folder / f"{mode}.onnx"
            if trouble := self._call(
                ["debug", "reduce", str(model), "-o", str(output), "--mode", mode, *options], most
            ):
                return f"{mode} {trouble}"
            if len(View(output).nodes) <= 1:
                break
            model = output
        return ""

    def _call(self, arguments: list[str], most_runs: int | None = None) -> str:
        """Returns what went wrong, if anything."""
        command, before = [self._program, *arguments], len(trace.read(self._record))
        with (self._folder / "log.txt").open("a") as log:
            print(shlex.join(command), file=log, flush=True)
            start = time.monotonic()
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                while time.monotonic() - start < self._caps.seconds:
                    with suppress(subprocess.TimeoutExpired):
                        return "aborted" if process.wait(0.05) else ""
                    if most_runs is not None and len(trace.read(self._record)) - before >= most_runs:
                        break
                return "capped"
            finally:
                self._commands.append((start, time.monotonic()))
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()


def _program(case: Case) -> str:
    """In an environment of its own, with the onnx and onnxruntime releases that nnbisect is using."""
    shared = [f"{name}=={version(name)}" for name in ("onnx", "onnxruntime", "ml-dtypes")]
    if case.name in OLD_RUNTIME_CASES:
        shared = ["onnx==1.17.0", "onnxruntime==1.18.1", "numpy<2"]
    return str(environment([*REQUIREMENTS, *shared]).with_name("polygraphy"))


def _all_values(case: Case, target: Path) -> Path:
    """Every tensor's real value, by name: Polygraphy leaves the values at its cuts to the user."""
    # Not onnxruntime, which some of these models crash.
    from onnx.reference import ReferenceEvaluator

    model = freeze(onnx.load(case.model()), case.shapes)
    random = np.random.default_rng(0)
    feeds = {
        info.name: random.random([dim.dim_value for dim in info.type.tensor_type.shape.dim], np.float32)
        for info in model.graph.input
    }
    with np.errstate(all="ignore"):
        values: Any = ReferenceEvaluator(model).run(None, feeds, intermediate=True)
    np.savez(target, **{name: value for name, value in values.items() if name})
    return target
