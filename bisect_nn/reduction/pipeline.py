"""One reduction, from the user's arguments to the bundle."""

import contextlib
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnx import ModelProto

from bisect_nn.bundle import private
from bisect_nn.bundle.folder import OutputFolder, refuse_to_overwrite
from bisect_nn.bundle.report.render import compile_templates
from bisect_nn.errors import NoFailureError
from bisect_nn.failure import Kind
from bisect_nn.graph.candidate import Validity
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, Opened, open_model
from bisect_nn.inputs.opening import ModelSource
from bisect_nn.oracle.budget import Budget, BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.session import Session
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.oracle.spot_checks import StaleCache
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.reduction.first_failure import find_target
from bisect_nn.reduction.locate import locate
from bisect_nn.reduction.multiple_failures import reduce_other_causes
from bisect_nn.reduction.phases import Phase, usual_runs
from bisect_nn.reduction.plan import LEAST_RUNS, Plan
from bisect_nn.reduction.result import Interrupted, OtherFailure, Reduction
from bisect_nn.reduction.single_failure import CauseReducer
from bisect_nn.repair.workaround import find_workaround
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.pinning import FormRuns, Pinned
from bisect_nn.toolchain.privacy import redactor_for
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import require_sdk

_PROBES_FOR_A_LATER_FAILURE = 8


def private_folders(model: ModelSource, config: Config, output: Path) -> list[str | Path]:
    """The folders whose names a bundle must not show."""
    source = output if isinstance(model, ModelProto) else Path(model).parent
    return [config.base, output, tempfile.gettempdir(), source]


def reduce_model(
    model: ModelSource, spec: InputSpec, config: Config, plan: Plan, output: Path, progress: Progress
) -> Reduction:
    budget = Budget(plan.max_runs, plan.budget)
    source = None if isinstance(model, ModelProto) else Path(model)
    refuse_to_overwrite(output, [source, *spec.data, *spec.calibration, *plan.include])
    with contextlib.ExitStack() as stack:
        stack.callback(progress.close)
        workspace = stack.enter_context(Workspace())
        workspace.evaluator.start()
        opened = open_model(model, workspace, spec, progress.note)
        runner = stack.enter_context(Runner.open(config, plan.jobs, progress.note))
        for name in plan.also:
            runner.toolchain.config_for(name)  # A wrong name is an error now, and not after the search.
        folder = stack.enter_context(OutputFolder(output))
        require_sdk(runner)  # This comes before a large model is evaluated for nothing.
        session = stack.enter_context(Session.open(runner, folder.path / "cache.sqlite", budget, progress))
        # What only the bundle needs is made ready while the toolchain runs.
        idle = stack.enter_context(ThreadPoolExecutor(1))
        folders = private_folders(model, config, output)
        redactor = idle.submit(redactor_for, runner.config, folders, names=opened.bare.names())
        idle.submit(compile_templates)

        progress.usual_runs = usual_runs(plan)
        with progress.phase(Phase.ORIGINAL):
            target, pinned = _first_target(session, opened, plan, folder)
        session.warm_up(target)
        reducer = CauseReducer(plan, folder, redactor.result())
        if pinned and pinned.result.passes:  # The pinned model is the workaround.
            plan = replace(plan, workaround=False)
        try:
            result = _reduce_target(Oracle(session, target), opened, reducer, plan, folder)
        except StaleCache:
            progress.note("a stored verdict no longer holds, so the toolchain has changed; starting afresh")
            result = _reduce_target(Oracle(session, target), opened, reducer, plan, folder)
        session.mark_finished(target)
        result = replace(result, offload=target.original.outcome.observation.offload, pinned=pinned)
        result = replace(result, runs_by_phase={phase: dict(steps) for phase, steps in progress.runs.items()})
        return replace(result, notes=list(progress.notes), runs=budget.runs, seconds=budget.elapsed)


def _reduce_target(
    oracle: Oracle, opened: Opened, reducer: CauseReducer, plan: Plan, folder: OutputFolder
) -> Reduction:
    shrinker = Shrinker(oracle)
    repro, result = reducer.reduce(shrinker)
    further = reduce_other_causes(shrinker, repro, reducer) if plan.all else []
    reducer.discard_after(1 + len(further))
    # The search for one refusal meets the others, the first one's included.
    reduced = [result, *further] if result.signature.refusal else further
    others = _write_other_failures(shrinker.others, reduced, folder)
    result = replace(result, bytes_before=opened.size, further=further, other_failures=others)
    for name in (private.PARTIAL, private.WORKAROUND):
        folder.remove(name)
    if not plan.workaround:
        return result
    # Its runs are full-size, so it comes when all else is written.
    try:
        with oracle.session.progress.phase(Phase.WORKAROUND), oracle.session.distrusting_earlier_starts():
            as_given, briefly = opened.as_given(repro.original), partial(locate, _PROBES_FOR_A_LATER_FAILURE)
            return replace(result, workaround=find_workaround(oracle, repro, as_given, folder, briefly))
    except KeyboardInterrupt:
        raise Interrupted(result.bundle, result.nodes_after, result) from None


def _first_target(
    session: Session, opened: Opened, plan: Plan, folder: OutputFolder
) -> tuple[Target, Pinned | None]:
    runner = session.runner
    forms = opened.candidates(runner.toolchain.static_shapes, runner.config.least_offload is not None)
    runs = FormRuns(opened, session.run_afresh)

    def pinning(try_as_given: bool) -> Pinned | None:
        try:
            found = runs.pinning(try_as_given)
        except BudgetSpent:
            found = runs.pinning(try_as_given=False)
        return found and replace(found[0], model=private.write_pinned(folder, found[1]))

    with session.budget.keeping_back(LEAST_RUNS - 1):
        try:
            target = find_target(session, forms, runs.run, plan.refusal)
        except NoFailureError as error:
            pinned = pinning(try_as_given=True)
            raise NoFailureError("\n".join([str(error), *(pinned.lines() if pinned else ())])) from None
        model, outcome = target.original.model, target.original.outcome
        pinned = pinning(try_as_given=outcome.kind is Kind.FALLBACK)
    session.progress.say(f"the original fails: {outcome.summary}")
    folder.write_text("original.log", outcome.observation.log)
    if model.validity is not Validity.VALID:
        session.progress.note(f"onnx.checker rejects the model, which may be the cause: {model.check[1]}")
    return target, pinned


def _write_other_failures(
    met: Iterable[Failing], reduced: Sequence[Reduction], folder: OutputFolder
) -> list[OtherFailure]:
    """Write the failures that were met on the way and have no bundle of their own."""
    others = [other for other in met if not any(one.signature.matches(other.signature) for one in reduced)]
    places = private.write_others(folder, others)
    return [
        OtherFailure(one.outcome.summary, one.model.node_count, at)
        for one, at in zip(others, places, strict=True)
    ]
