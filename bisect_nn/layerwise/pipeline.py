"""One analysis of accuracy, from the user's arguments to the page."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from bisect_nn.bundle.folder import OutputFolder, refuse_to_overwrite
from bisect_nn.errors import InputError
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.inputs.opening import ModelSource
from bisect_nn.layerwise.analysis import Analysis
from bisect_nn.layerwise.bench import USUAL_RUNS, Bench
from bisect_nn.layerwise.files import WIDENED
from bisect_nn.layerwise.page import PAGE, page_text
from bisect_nn.layerwise.result import AccuracyReport
from bisect_nn.layerwise.samples import choose_samples
from bisect_nn.oracle.budget import Budget
from bisect_nn.oracle.session import Session
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import require_sdk


def analyse_accuracy(
    model: ModelSource,
    float_model: ModelSource | None,
    spec: InputSpec,
    config: Config,
    max_runs: int | None,
    seconds: float | None,
    output: Path,
    progress: Progress,
) -> AccuracyReport:
    if callable(config.backend):
        raise InputError("accuracy needs a backend or a command, since a function hands back no outputs.")
    if max_runs is not None and max_runs < 1:
        raise InputError("--max-runs must be 1 or more.")
    config, budget = replace(config, compare=True), Budget(max_runs, seconds)
    named = (config.path(value) for value in config.options.values())
    refuse_to_overwrite(
        output, [model, float_model, *spec.data, *spec.calibration, *filter(os.path.isfile, named)]
    )
    with contextlib.ExitStack() as stack:
        stack.callback(progress.close)
        workspace = stack.enter_context(Workspace())
        workspace.evaluator.start()
        opened = open_model(model, workspace, spec, progress.note)
        source = (
            None if float_model is None else open_model(float_model, workspace, InputSpec(spec.shapes)).bare
        )
        runner = stack.enter_context(Runner.open(config, notify=progress.note))
        folder = stack.enter_context(OutputFolder(output))
        require_sdk(runner)
        session = stack.enter_context(Session.open(runner, folder.path / "cache.sqlite", budget, progress))
        samples = choose_samples(opened, bool(spec.data), source, runner.toolchain, progress.note)
        if opened.has_pinned(samples.searched[0].model):
            progress.note("the toolchain is given the model with its dynamic shapes pinned")
        bench = Bench(session, stack.enter_context(workspace.scratch()), max(max_runs or 0, USUAL_RUNS))
        analysis = Analysis(bench, samples, source is not None, folder)
        folder.remove(WIDENED)
        analysis.run()
        report = replace(
            analysis.report, notes=list(progress.notes), runs=budget.runs, seconds=budget.elapsed
        )
        page = folder.write_text(
            PAGE, page_text(report, analysis.profile, runner.toolchain.name, config.min_sqnr)
        )
        return replace(report, page=page)
