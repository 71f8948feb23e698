"""Run a case's toolchain directly, and say whether it fails for the case's true cause.

Nothing here comes from nnbisect, whose verdicts it is there to check.
"""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import psutil

from scripts.field.case import Case, WrongNumbers
from scripts.field.models import Sample

# Time and memory differ from run to run, so a run that ends this close to a case's limit could go either way.
_MARGIN = 0.2
_LONGEST = 900.0
# Whether threads meet depends on where they were placed, so a process can miss a race in all its inferences.
_INFERENCES, _STARTS_OF_A_RACE = 500, 10
# An error is allowed this share of the output's largest value. One above the lower share is more than rounding.
_TOLERANCE, _ROUNDING = 2e-3, 1e-4


class Verdict(str, Enum):
    """The first three are spelled as in report.json."""

    PASSES = "passes"
    SAME = "same failure"
    OTHER = "other failure"
    BORDERLINE = "at the limit"
    """The fault shows, but so near the limit on time, memory or error that either answer is fair."""

    def allows(self, claim: str) -> bool:
        return claim == self or (self is Verdict.BORDERLINE and claim in (Verdict.PASSES, Verdict.SAME))


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    log: str


def judge(case: Case, model: onnx.ModelProto, samples: Sequence[Sample]) -> Judgement:
    """The first sample is the model's input, and all of them are its calibration."""
    for _ in range(_STARTS_OF_A_RACE if "--repeat" in case.flags else 1):
        judgement = _judge_once(case, model, samples)
        if judgement.verdict is not Verdict.PASSES:
            break
    return judgement


def _judge_once(case: Case, model: onnx.ModelProto, samples: Sequence[Sample]) -> Judgement:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        failed, near_limit = _run(case, _command(case, model, samples, folder), folder)
        log = (folder / "log").read_text(errors="replace")
        if failed:
            same = isinstance(case.cause, str) and re.search(case.cause, log, re.DOTALL)
            return Judgement(Verdict.SAME if same else Verdict.OTHER, log)
        if isinstance(case.cause, WrongNumbers):
            verdict, note = _compare(case.cause, model, samples[0], dict(np.load(folder / "outputs.npz")))
            return Judgement(verdict, log + note)
        return Judgement(Verdict.BORDERLINE if near_limit else Verdict.PASSES, log)


def _command(case: Case, model: onnx.ModelProto, samples: Sequence[Sample], folder: Path) -> list[str]:
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **samples[0])
    with (folder / "list.txt").open("w") as listing:
        for number, sample in enumerate(samples):
            for at, (name, array) in enumerate(sample.items()):
                array.tofile(folder / f"{number}-{at}.raw")
                listing.write(f"{name}:={number}-{at}.raw ")
            listing.write("\n")
    files = {
        "model": "model.onnx",
        "inputs": "inputs.npz",
        "outputs": "outputs.npz",
        "input_list": "list.txt",
    }
    filled = {f"{{{name}}}": str(folder / file) for name, file in files.items()} | {
        "{repeat}": str(_INFERENCES)
    }
    return [filled.get(word, word) for word in case.toolchain.words()]


def _run(case: Case, command: list[str], folder: Path) -> tuple[bool, bool]:
    """Whether the run failed, and whether it came near a limit. The log says why a run was stopped."""
    seconds, memory = case.timeout or _LONGEST, (case.megabytes or float("inf")) * 2**20
    env = os.environ | case.toolchain.variables() | {"PYTHONFAULTHANDLER": "1"}
    with (folder / "log").open("ab", buffering=0) as log:
        child = psutil.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        start, used = time.monotonic(), 0.0
        try:
            while child.poll() is None:
                shares = {"time": (time.monotonic() - start) / seconds, "memory": _resident(child) / memory}
                used = max(used, *shares.values())
                if used > 1 + _MARGIN:
                    log.write(
                        f"\nThe judge ended the run: out of {max(shares, key=shares.__getitem__)}\n".encode()
                    )
                    # Python answers this signal with its stack, which shows where a hang is.
                    child.send_signal(signal.SIGABRT)
                    child.wait()
                    return True, True
                time.sleep(0.01)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    return child.returncode != 0, used > 1 - _MARGIN


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def _compare(
    cause: WrongNumbers, model: onnx.ModelProto, sample: Sample, actual: Sample
) -> tuple[Verdict, str]:
    verdict = Verdict.PASSES
    for name, expected in _reference(model, sample).items():
        want = expected.astype(float).ravel()
        got = (
            actual[name].astype(float).ravel() if name in actual and actual[name].size == want.size else None
        )
        same = cause.explains(model.graph, want, got)
        if got is None or _wrong(want, got, _TOLERANCE).any():
            return (
                Verdict.SAME if same else Verdict.OTHER,
                f"The judge finds {name} {_described(want, got)}\n",
            )
        if same and _wrong(want, got, _ROUNDING).any():
            verdict = Verdict.BORDERLINE
    return verdict, ""


def computes_the_same(original: onnx.ModelProto, changed: onnx.ModelProto, sample: Sample) -> bool:
    """On onnxruntime with optimisations off, and with the same seed for any noise."""
    results = []
    for model in (original, changed):
        onnxruntime.set_seed(0)
        results.append(_reference(model, sample))
    want, got = results
    return want.keys() == got.keys() and all(
        want[name].shape == got[name].shape and not _wrong(want[name], got[name], _TOLERANCE).any()
        for name in want
    )


def _wrong(want: Any, got: Any, share: float) -> Any:
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    return ~np.isclose(got, want, rtol=0, atol=1e-5 + share * largest, equal_nan=True)


def _described(want: Any, got: Any | None) -> str:
    if got is None:
        return "missing, or of another size"
    wrong = _wrong(want, got, _TOLERANCE)
    return f"wrong in {wrong.sum()} of {wrong.size} values, such as {got[wrong][0]:g} for {want[wrong][0]:g}"


def _reference(model: onnx.ModelProto, sample: Sample) -> Sample:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.enable_mem_reuse = False  # It trusts `value_info`, which may be stale.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    arrays = session.run(None, {info.name: sample[info.name] for info in session.get_inputs()})
    return {info.name: array for info, array in zip(session.get_outputs(), arrays, strict=True)}
