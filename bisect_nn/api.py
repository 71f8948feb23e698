"""The Python API. Arguments are the command-line options of the same names: see docs/python-api.md.

Each function imports its own pipeline, so that no command waits for the code of the others.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from bisect_nn.bundle.folder import OutputFolder, refuse_to_overwrite
from bisect_nn.bundle.private import write_pinned
from bisect_nn.errors import InputError
from bisect_nn.failure import Kind, Signature
from bisect_nn.failure.accuracy import Accuracy, Fault
from bisect_nn.failure.offload import CpuNode, Offload
from bisect_nn.graph.candidate import Candidate
from bisect_nn.inputs.opening import InputSpec, ModelSource, SampleSource
from bisect_nn.layerwise.result import AccuracyReport, Layer, Widening
from bisect_nn.reduction.plan import Plan
from bisect_nn.reduction.result import Culprit, Interrupted, OtherFailure, Reduction
from bisect_nn.shipping.result import Fix, FixStep
from bisect_nn.text.progress import Progress, ShownProgress
from bisect_nn.text.units import parse_duration
from bisect_nn.toolchain.config import (
    Config,
    PathLike,
    Predicate,
    ToolchainOptions,
    make_config,
    one_or_several,
)
from bisect_nn.toolchain.pinning import Pinned
from bisect_nn.toolchain.run_once import RunResult, run_once

# The package's `__init__` re-exports these names.
__all__ = [
    "Accuracy",
    "AccuracyReport",
    "CpuNode",
    "Culprit",
    "Fault",
    "Fix",
    "FixStep",
    "Interrupted",
    "Kind",
    "Layer",
    "Offload",
    "OtherFailure",
    "Pinned",
    "Reduction",
    "RunResult",
    "Signature",
    "Widening",
    "accuracy",
    "fix",
    "reduce",
    "replay",
    "run",
]

Shapes = str | Sequence[str] | Mapping[str, str | Sequence[int]]


def reduce(
    model: ModelSource,
    backend: PathLike | Predicate | None = None,
    *,
    output: PathLike | None = None,
    input_shapes: Shapes = (),
    inputs: SampleSource | Sequence[SampleSource] = (),
    calibration: SampleSource | Sequence[SampleSource] = (),
    max_runs: int | None = None,
    budget: float | str | None = None,
    jobs: int | None = None,
    keep_weights: bool = False,
    keep_names: bool = False,
    backtrace: bool = True,
    explain: bool = True,
    workaround: bool = True,
    also: str | Sequence[str] = (),
    all: bool = False,
    include: PathLike | Sequence[PathLike] = (),
    ask: bool = False,
    verbosity: int = 0,
    **toolchain: Unpack[ToolchainOptions],
) -> Reduction:
    """Shrink `model` to the smallest one with the same failure, and write a repro bundle.

    `backend` is a backend's name or folder (default `ort`), or a function that takes an `onnx.ModelProto`
    and returns True when it shows the failure. With no `output`, the bundle goes to a new temporary folder.
    With `ask`, a person judges each candidate on standard input. Raises NoFailureError, InputError or ToolchainError.
    """
    from bisect_nn.reduction.pipeline import reduce_model

    config = make_config(backend, toolchain)
    if ask:
        output = _output(output)
        config = replace(config, ask=str(output / "ask"))
    plan = _plan(
        config,
        budget,
        jobs,
        include,
        max_runs=max_runs,
        keep_weights=keep_weights,
        keep_names=keep_names,
        backtrace=backtrace,
        explain=explain and not ask,
        workaround=workaround and not ask,
        also=[os.fspath(name) for name in one_or_several(also)],
        all=all,
    )
    spec = _spec(input_shapes, inputs, calibration)
    return reduce_model(model, spec, config, plan, _output(output), _progress(verbosity, live=not ask))


def run(
    model: ModelSource,
    backend: PathLike | Predicate | None = None,
    *,
    output: PathLike | None = None,
    input_shapes: Shapes = (),
    inputs: SampleSource | Sequence[SampleSource] = (),
    calibration: SampleSource | Sequence[SampleSource] = (),
    verbosity: int = 0,
    **toolchain: Unpack[ToolchainOptions],
) -> RunResult:
    """Run `model` once, in the sandbox. Raises ToolchainError if that gives neither a pass nor a failure.

    If its dynamic shapes had to be pinned, the pinned model goes to `output`, or else to a new temporary folder.
    """
    spec, progress = _spec(input_shapes, inputs, calibration), _progress(verbosity)

    def hand_over(pinned: Candidate) -> Path | None:
        try:
            refuse_to_overwrite(path := _output(output), [model, *spec.data, *spec.calibration])
            with OutputFolder(path) as folder:
                return write_pinned(folder, pinned)
        except InputError as error:  # The verdict stands without the file.
            progress.note(f"the pinned model is not written: {error}")
            return None

    found = run_once(model, spec, make_config(backend, toolchain), progress.note, hand_over=hand_over)
    return replace(RunResult.of(*found), notes=progress.notes)


def accuracy(
    model: ModelSource,
    backend: PathLike | None = None,
    *,
    float_model: ModelSource | None = None,
    output: PathLike | None = None,
    input_shapes: Shapes = (),
    inputs: SampleSource | Sequence[SampleSource] = (),
    calibration: SampleSource | Sequence[SampleSource] = (),
    max_runs: int | None = None,
    budget: float | str | None = None,
    jobs: int | None = None,
    verbosity: int = 0,
    **toolchain: Unpack[ToolchainOptions],
) -> AccuracyReport:
    """Measure how far off `model`'s outputs are, find the cause, and rank its layers.

    With `min_sqnr` or `min_cosine`, it also searches for the fewest layers to widen. Each run builds on the
    last, so `jobs` changes nothing. Raises InputError or ToolchainError.
    """
    from bisect_nn.layerwise.pipeline import analyse_accuracy

    config, spec = make_config(backend, toolchain), _spec(input_shapes, inputs, calibration)
    seconds = None if budget is None else parse_duration(budget)
    return analyse_accuracy(
        model, float_model, spec, config, max_runs, seconds, _output(output), _progress(verbosity)
    )


def fix(
    model: ModelSource,
    backend: PathLike | Predicate | None = None,
    *,
    allow: str | Sequence[str] = (),
    apply: PathLike | None = None,
    output: PathLike | None = None,
    input_shapes: Shapes = (),
    inputs: SampleSource | Sequence[SampleSource] = (),
    calibration: SampleSource | Sequence[SampleSource] = (),
    max_runs: int | None = None,
    budget: float | str | None = None,
    jobs: int | None = None,
    bundles: bool = True,
    keep_weights: bool = False,
    keep_names: bool = False,
    backtrace: bool = True,
    explain: bool = True,
    include: PathLike | Sequence[PathLike] = (),
    verbosity: int = 0,
    **toolchain: Unpack[ToolchainOptions],
) -> Fix:
    """Change `model` or the backend's options until the whole of it passes, and write that to `output/fixed`.

    With `apply`, the steps in that folder are repeated, and there is no search. A model that still fails is a
    result too: see `passes`. Raises InputError or ToolchainError.
    """
    from bisect_nn.shipping.pipeline import fix_model

    config = make_config(backend, toolchain)
    plan = _plan(
        config,
        budget,
        jobs,
        include,
        max_runs=max_runs,
        keep_weights=keep_weights,
        keep_names=keep_names,
        backtrace=backtrace,
        explain=explain,
    )
    spec, steps = _spec(input_shapes, inputs, calibration), None if apply is None else Path(apply)
    return fix_model(
        model,
        spec,
        config,
        plan,
        one_or_several(allow),
        steps,
        bundles,
        _output(output),
        _progress(verbosity),
    )


def replay(
    bundle: PathLike,
    backend: PathLike | Predicate | None = None,
    *,
    trust: bool = False,
    verbosity: int = 0,
    **toolchain: Unpack[ToolchainOptions],
) -> RunResult:
    """Run the installed backend on a bundle's model. Only with `trust` is anything in the bundle executed."""
    from bisect_nn.bundle.replay import replay_bundle

    return replay_bundle(Path(bundle), make_config(backend, toolchain), trust, _progress(verbosity).note)


def _plan(
    config: Config,
    budget: float | str | None,
    jobs: int | None,
    include: PathLike | Sequence[PathLike],
    **rest: Any,
) -> Plan:
    return Plan(
        budget=None if budget is None else parse_duration(budget),
        jobs=max(len(config.devices), 1) if jobs is None else jobs,
        include=[Path(config.path(os.fspath(path))) for path in one_or_several(include)],
        **rest,
    )


def _output(given: PathLike | None) -> Path:
    return Path(tempfile.mkdtemp(prefix="nnbisect-") if given is None else given)


def _spec(
    shapes: Shapes,
    inputs: SampleSource | Sequence[SampleSource],
    calibration: SampleSource | Sequence[SampleSource],
) -> InputSpec:
    if isinstance(shapes, Mapping):
        shapes = [
            f"{name}:{shape if isinstance(shape, str) else [int(size) for size in shape]}"
            for name, shape in shapes.items()
        ]
    return InputSpec(one_or_several(shapes), one_or_several(inputs), one_or_several(calibration))


def _progress(verbosity: int, live: bool = True) -> Progress:
    return ShownProgress(verbosity > 1, live) if verbosity else Progress()
