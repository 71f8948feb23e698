"""One fix, from the user's arguments to `fixed/` and the bundles."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bisect_nn.bundle.folder import OutputFolder, refuse_to_overwrite
from bisect_nn.errors import InputError
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.inputs.opening import ModelSource
from bisect_nn.oracle.budget import Budget
from bisect_nn.oracle.session import Session
from bisect_nn.reduction.pipeline import private_folders
from bisect_nn.reduction.plan import Plan
from bisect_nn.reduction.single_failure import CauseReducer
from bisect_nn.repair.remedy import ALLOWANCES, PRECISION
from bisect_nn.repair.runs import Ran, Refused, Runs
from bisect_nn.shipping.delivery import deliver
from bisect_nn.shipping.recipe import Recipe, read_recipe
from bisect_nn.shipping.result import Fix
from bisect_nn.shipping.search import repeat, search
from bisect_nn.shipping.start import NothingOffloaded, Start
from bisect_nn.shipping.tickets import write_tickets
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.privacy import redactor_for
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import require_sdk

_ANY_NODE = "0.0001%"


def fix_model(
    model: ModelSource,
    spec: InputSpec,
    config: Config,
    plan: Plan,
    allow: Iterable[str],
    apply: Path | None,
    bundles: bool,
    output: Path,
    progress: Progress,
) -> Fix:
    budget, recipe = Budget(plan.max_runs, plan.budget), read_recipe(apply) if apply else None
    if recipe:
        config, spec = recipe.config_with(config), recipe.spec_with(spec)
        progress.say(f"repeating the steps for {config.cmd or config.backend or 'ort'}")
    allowed = _allowed(allow, config)
    named = filter(os.path.isfile, map(config.path, config.options.values()))
    refuse_to_overwrite(output, [model, apply, *spec.data, *spec.calibration, *plan.include, *named])
    with contextlib.ExitStack() as stack:
        stack.callback(progress.close)
        workspace = stack.enter_context(Workspace())
        workspace.evaluator.start()
        opened = open_model(model, workspace, spec, progress.note)
        runner = stack.enter_context(Runner.open(config, plan.jobs, progress.note))
        folder = stack.enter_context(OutputFolder(output))
        require_sdk(runner)
        session = stack.enter_context(Session.open(runner, folder.path / "cache.sqlite", budget, progress))
        given = opened.each_as_given()
        if recipe:
            try:
                runs, delivery = repeat(Start(session, given, allowed), recipe.steps)
                report = deliver(delivery, runs, Recipe(recipe.steps, config, spec), folder)
            except Refused as refusal:
                raise InputError(str(refusal)) from None
        else:
            start, runs, first = _started(stack, session, given, allowed)
            delivery, failures = search(start, runs, first, allowed)
            report = deliver(delivery, runs, Recipe(delivery.shipment.steps, config, spec), folder)
            if bundles:
                folders = private_folders(model, config, output)
                names = opened.bare.names().union(*(one.model.names() for one in failures))
                reducer = CauseReducer(plan, folder, redactor_for(runner.config, folders, names=names))
                progress.say(f"{report.model} is written")
                report = replace(report, bundles=write_tickets(failures, runs, reducer))
        return replace(
            report,
            runs=budget.runs,
            whole_runs=runs.whole_runs,
            seconds=budget.elapsed,
            notes=list(progress.notes),
        )


def _allowed(allow: Iterable[str], config: Config) -> frozenset[str]:
    words = {word.strip() for text in allow for word in text.split(",")}
    if unknown := words - set(ALLOWANCES):
        raise InputError(f"--allow takes {' or '.join(ALLOWANCES)}, not {min(unknown)!r}.")
    has_target = (config.min_sqnr, config.min_cosine) != (None, None)
    return frozenset([*words, *[PRECISION] * has_target])


def _started(
    stack: contextlib.ExitStack, session: Session, given: Sequence[Candidate], allow: frozenset[str]
) -> tuple[Start, Runs, Ran]:
    """A model of which the accelerator takes nothing has not shipped, so that then counts as a fallback."""
    start = Start(session, given, allow)
    try:
        return start, *start.first_run()
    except NothingOffloaded:
        session.progress.note(
            "no node is offloaded, so the aim is to offload some. For more, add --require-offload"
        )
    config = replace(session.runner.config, require_offload=_ANY_NODE)
    start = Start(stack.enter_context(session.with_config(config, session.runner.jobs)), given, allow)
    runs, first = start.first_run()
    runs.whole_runs += 1
    return start, runs, first
