"""One reduction, from the user's arguments to the bundle."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from bisect_nn.bundle import private
from bisect_nn.bundle.facts import Finding
from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.bundle.write import write_bundle
from bisect_nn.errors import InputError, NnbisectError
from bisect_nn.explain.elsewhere import also_config
from bisect_nn.explain.places import Site
from bisect_nn.explain.study import study
from bisect_nn.graph import walk
from bisect_nn.graph.candidate import Candidate, Validity
from bisect_nn.graph.index import label
from bisect_nn.graph.workspace import Workspace
from bisect_nn.graph.wrappers import original_name
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.oracle import Budget, BudgetSpent, Oracle
from bisect_nn.oracle.cache import RunCache
from bisect_nn.oracle.trials import Trials
from bisect_nn.progress import Progress
from bisect_nn.reduction.baseline import establish
from bisect_nn.reduction.converge import Converged, Convergence
from bisect_nn.reduction.further import next_failure, same_cause
from bisect_nn.reduction.plan import LEAST_RUNS, Plan
from bisect_nn.reduction.result import Culprit, Interrupted, OtherFailure, Reduction
from bisect_nn.scrub import Redactor
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.control import require_verdict
from bisect_nn.toolchain.driver import DriverToolchain
from bisect_nn.toolchain.runner import Runner
from bisect_nn.workaround.offer import find_workaround

Model = str | os.PathLike[str] | ModelProto

_FEW_WEIGHTS = 256


def reduce_model(
    model: Model, spec: InputSpec, config: Config, plan: Plan, output: Path, progress: Progress
) -> Reduction:
    budget = Budget(plan.max_runs, plan.budget)
    source = None if isinstance(model, ModelProto) else Path(model)
    _refuse_to_overwrite(output, [source, *spec.data, *spec.calibration, *plan.include])
    with contextlib.ExitStack() as stack:
        stack.callback(progress.close)
        workspace = stack.enter_context(Workspace())
        workspace.evaluator.start()
        opened = open_model(model, workspace, spec, progress.note)
        runner = stack.enter_context(Runner(config, plan.jobs, progress.note))
        for name in plan.also:
            also_config(runner, name)  # a wrong name is an error now, and not after the search
        folder = stack.enter_context(OutputFolder(output))
        if isinstance(runner.toolchain, DriverToolchain) and runner.toolchain.backend.sdk_variables:
            require_verdict(runner.locate())  # before a large model is evaluated for nothing
        # Nothing identifies a predicate from one start to the next.
        cache = RunCache(folder.path / "cache.sqlite" if runner.toolchain else None)
        stack.callback(cache.close)
        trials = Trials(
            runner, cache, budget, lambda c, o: progress.ran(c.node_count, o.summary, o.observation.seconds)
        )
        stack.callback(trials.close)
        folders: list[str | Path] = [
            config.base,
            output,
            tempfile.gettempdir(),
            source.parent if source else output,
        ]
        session = _Session(trials, plan, folder, Redactor(folders, config.devices), progress)
        result = session.reduce(opened.candidates(runner.static_shapes))
        result = session.work_around(replace(result, bytes_before=opened.size), opened.bare)
        cache.mark_finished()
        return replace(result, notes=list(progress.notes))


def _refuse_to_overwrite(output: Path, given: Iterable[object]) -> None:
    for path in given:
        if isinstance(path, str | os.PathLike) and Path(path).resolve().is_relative_to(output.resolve()):
            raise InputError(f"{path} is inside the output folder {output}. Choose another folder with -o.")


class _Session:
    def __init__(
        self, trials: Trials, plan: Plan, folder: OutputFolder, redact: Redactor, progress: Progress
    ) -> None:
        self._trials, self._plan, self._folder, self._redact = trials, plan, folder, redact
        self._progress = progress
        self._causes: list[tuple[Oracle, Sequence[Site]]] = []

    def reduce(self, forms: Iterable[tuple[int, Candidate]]) -> Reduction:
        with self._trials.budget.keeping_back(2):
            oracle = establish(self._trials, forms, self._progress)
        self._progress.say(f"the original fails: {oracle.baseline.summary}")
        self._folder.write_text("original.log", oracle.baseline.observation.log)
        if oracle.original.validity is not Validity.VALID:
            self._progress.note(
                f"onnx.checker rejects the model, which may be the cause: {oracle.original.check[1]}"
            )
        result = self._one_cause(oracle, "")
        further = self._further_causes(oracle, result)
        solved = [one.signature for one in further]
        others = [
            (other.candidate, other.outcome)
            for other in oracle.others
            if not (other.outcome.signature and any(map(other.outcome.signature.matches, solved)))
        ]
        places = private.write_others(self._folder, others)
        self._folder.remove(private.PARTIAL)
        met = [
            OtherFailure(o.summary, c.node_count, place) for (c, o), place in zip(others, places, strict=True)
        ]
        return replace(result, other_failures=met, further=further)

    def work_around(self, result: Reduction, as_given: Candidate) -> Reduction:
        """Its runs are full-size, so it comes when all else is written."""
        self._folder.remove(private.WORKAROUND)
        if not self._plan.workaround:
            return result
        oracle, sites = self._causes[0]
        try:
            found = find_workaround(oracle, as_given, sites, self._folder, self._progress)
        except KeyboardInterrupt:
            raise Interrupted(result.bundle, result.nodes_after, result) from None
        return replace(
            result,
            workaround=found,
            runs=oracle.budget.runs,
            seconds=time.monotonic() - oracle.budget.started,
        )

    def _further_causes(self, first: Oracle, result: Reduction) -> list[Reduction]:
        found, oracle = [result], first
        try:
            while self._plan.all and (following := next_failure(oracle)):
                oracle = following
                self._progress.say(f"with that cut out, the model fails: {oracle.baseline.summary}")
                if not oracle.budget.allows(LEAST_RUNS):
                    raise BudgetSpent
                another = self._one_cause(oracle, f"-{len(found) + 1}")
                if not any(same_cause(another, known) for known in found):
                    found.append(another)
        except BudgetSpent:
            self._progress.note("the budget ran out before --all was done, so there may be more failures")
        # Those of an earlier start, and the last one if it was a cause seen before.
        for path in list(self._folder.path.iterdir()):
            if (numbered := re.fullmatch(r"(?:repro|names|places)-(\d+)(?:\.\w+)?", path.name)) and int(
                numbered[1]
            ) > len(found):
                self._folder.remove(path.name)
        return found[1:]

    def _one_cause(self, oracle: Oracle, suffix: str) -> Reduction:
        try:
            return self._bundle(oracle, suffix)
        except KeyboardInterrupt:
            self._trials.close()
            partial = private.write_partial(self._folder, oracle.best, oracle.best_outcome)
            raise Interrupted(partial, oracle.best.node_count) from None
        except NnbisectError:
            if oracle.best is not oracle.original and oracle.saw_a_pass:
                with contextlib.suppress(OSError, NnbisectError):
                    private.write_partial(self._folder, oracle.best, oracle.best_outcome)
            raise

    def _bundle(self, oracle: Oracle, suffix: str) -> Reduction:
        budget, folder = oracle.budget, self._folder
        convergence = Convergence(oracle, self._plan, self._progress)
        with budget.keeping_back(1):
            converged = convergence.run()
            self._require_scrubbed(oracle, converged)
            studied = study(
                oracle,
                self._redact,
                self._progress,
                experiment=self._plan.explain,
                minimal=converged.minimal,
                also=self._plan.also,
            )
        outcome, attempts = convergence.last_check()
        finding = Finding(
            original=oracle.original,
            model=oracle.best,
            outcome=outcome,
            backtrace=outcome.frames or converged.backtrace,
            reproduced=(converged.reproduced[0] + 1, converged.reproduced[1] + attempts),
            minimal=converged.minimal,
            runs=budget.runs,
            kept=converged.scrubber.declaration(),
            warnings=converged.warnings,
            explanation=studied.explanation,
            passing=studied.passing,
        )
        name = f"repro{suffix}"
        report = write_bundle(folder, name, finding, self._trials.runner, self._redact, self._plan.include)
        private.write_name_map(folder, f"names{suffix}.json", oracle.best)
        places = [site.described(oracle.original) for site in studied.sites]
        private.write_places(folder, f"places{suffix}.txt", places)
        self._causes.append((oracle, studied.sites))
        return Reduction(
            bundle=folder.path / name,
            archive=folder.path / f"{name}.zip",
            failure=oracle.baseline.summary,
            signature=report.failure.signature,
            culprits=_culprits(oracle.best),
            nodes_before=oracle.original.node_count,
            nodes_after=oracle.best.node_count,
            bytes_before=oracle.original.byte_size,
            bytes_after=oracle.best.byte_size,
            minimal=finding.minimal,
            reproduced=finding.reproduced,
            kept=report.kept,
            explanation=studied.explanation,
            places=places,
            warnings=finding.warnings,
            runs=budget.runs,
            seconds=time.monotonic() - budget.started,
        )

    def _require_scrubbed(self, oracle: Oracle, converged: Converged) -> None:
        """What the failure is shown to need may be posted. What the budget left unexamined may not."""
        scrubber = converged.scrubber
        if not scrubber.finished and (scrubber.untouched or scrubber.kept_weights > _FEW_WEIGHTS):
            partial = private.write_partial(self._folder, oracle.best, oracle.best_outcome)
            raise InputError(
                "the failure needs some of the model's own values or names, and the budget ran out before it was "
                f"clear which, so nothing is safe to post. The best model so far is in {partial}. The same "
                "command goes on from here; or raise the budget."
            )


def _culprits(model: Candidate) -> list[Culprit]:
    renaming = model.renaming
    nodes, tensors, ops = (
        {new: old for old, new in t.items()} for t in (renaming.nodes, renaming.tensors, renaming.others)
    )
    return [
        Culprit(
            original_name((nodes if node.name else tensors).get(label(node), label(node))),
            ops.get(node.op_type, node.op_type),
        )
        for node in walk.live_nodes(model.proto)
        if not walk.is_constant(node)
    ]
