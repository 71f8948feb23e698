"""One regression run: check the toolchains, run the repros and the cells, find causes, report and commit."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten

from tqdm import tqdm

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.errors import InputError
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.regress import reports
from bisect_nn.regress.execute.cluster import ClusterPool
from bisect_nn.regress.execute.jobs import CellJob, Pool, ToolchainHealth
from bisect_nn.regress.execute.local import LocalPool
from bisect_nn.regress.execute.models import SuiteModel, identify
from bisect_nn.regress.reports.summarise import NightResults, summarise
from bisect_nn.regress.reports.summary import Summary
from bisect_nn.regress.state.baseline import Baseline, judge, representative
from bisect_nn.regress.state.declines import held_to
from bisect_nn.regress.state.record import Attempts, Blocker, RunRecord
from bisect_nn.regress.state.store import CellResult, Key, Store, open_store
from bisect_nn.regress.suite import Suite, read_suite
from bisect_nn.regress.triage.causes import Triage
from bisect_nn.regress.triage.corpus import Corpus, after_replay, with_links_resolved
from bisect_nn.text.progress import Progress, ShownProgress
from bisect_nn.text.units import counted

_LINE = 100


@dataclass(frozen=True, kw_only=True)
class RegressOptions:
    """Each field is the command-line option of the same name."""

    jobs: int | None = None
    scheduler: str | None = None
    accept: bool = False
    reduce: bool = True
    budget: float | None = None
    verbosity: int = 0

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError("-j must be 1 or more.")
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("-j and --scheduler cannot be combined: the cluster's workers set the pace.")


def run_regression(path: Path, output: Path, settings: RegressOptions) -> Summary:
    suite = read_suite(path, output)
    if settings.budget:
        suite = replace(suite, plan=replace(suite.plan, budget=settings.budget))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(output))
        reports.refuse_newer(output)
        store = stack.enter_context(open_store(output))
        workspace = stack.enter_context(Workspace())
        address = settings.scheduler
        pool: Pool = LocalPool(settings.jobs) if address is None else ClusterPool(address, workspace)
        stack.callback(pool.close)
        return _Regression(suite, settings, store, pool, workspace).run(folder)


class _Regression:
    def __init__(
        self, suite: Suite, settings: RegressOptions, store: Store, pool: Pool, workspace: Workspace
    ) -> None:
        self._suite, self._settings, self._store = suite, settings, store
        self._pool, self._workspace = pool, workspace
        self._progress = ShownProgress() if settings.verbosity else Progress()

    def run(self, folder: OutputFolder) -> Summary:
        suite, store = self._suite, self._store
        health = self._check_toolchains()
        working = {name: state for name, state in health.items() if not state.problem}
        baselines = {name for name in working if not store.has_baseline(name)}
        corpus = Corpus(suite, folder.path.absolute(), self._pool, working)
        stored = [cause for cause in store.causes() if corpus.repro(cause)]
        replays = corpus.replay(stored)
        causes = [after_replay(cause, replays.get(cause.id), store.night) for cause in stored]

        models = {entry.name: identify(entry, self._workspace) for entry in suite.models}
        attempts = self._run_cells(list(models.values()), health)
        results = [
            self._judge(model, toolchain.name, attempts, toolchain.name in baselines)
            for model in models.values()
            for toolchain in suite.toolchains
            if toolchain.runs(model.entry)
        ]
        triage = Triage(corpus, store, self._workspace, causes, self._progress)
        triage.run(results, models, self._settings.reduce)

        fixed_before = {cause.id for cause in stored if cause.fixed is not None}
        summary = summarise(
            NightResults(health, baselines, results, triage, replays, fixed_before), corpus, store
        )
        # The reports are written first. If the run were killed after the commit, its new failures would never
        # be reported.
        reports.write_reports(folder, summary)
        toolchains = {
            name: (state.version, with_links_resolved(corpus.toolchain(name).config))
            for name, state in working.items()
        }
        store.finish(results, toolchains, list(triage.causes.values()))
        return summary

    def _check_toolchains(self) -> dict[str, ToolchainHealth]:
        health = {}
        for toolchain in self._suite.toolchains:
            health[toolchain.name] = state = self._pool.check(toolchain)
            said = f"unusable: {state.problem}" if state.problem else state.version or "works"
            self._progress.say(f"{toolchain.name}: {said}")
            for note in state.notes:
                self._progress.note(f"{toolchain.name}: {note}")
        return health

    def _run_cells(
        self, models: Sequence[SuiteModel], health: Mapping[str, ToolchainHealth]
    ) -> dict[Key, Attempts]:
        """Run every cell that has no result yet. Models with the same content run only once."""
        done: dict[Key, Attempts] = {}
        todo: dict[Key, CellJob] = {}
        resumed = 0
        for toolchain in self._suite.toolchains:
            state = health[toolchain.name]
            for model in models:
                key = model.key, toolchain.name
                if not toolchain.runs(model.entry) or key in done or key in todo:
                    continue
                if model.problem or state.problem:
                    fault = Blocker.INPUT if model.problem else state.fault
                    done[key] = (RunRecord.none(model.problem or state.problem, fault, state.version),)
                elif state.is_identified and (earlier := self._store.resumed(key, state.stamp)):
                    done[key], resumed = earlier, resumed + 1
                else:
                    before = self._before(model, toolchain.name)
                    reruns = self._suite.reruns
                    todo[key] = CellJob(
                        toolchain, model.entry, state.version, before.last, reruns, before.accepted
                    )
        if resumed:
            self._progress.say(
                f"going on from a run that was cut short: {counted(resumed, 'cell')} already done"
            )
        keys, jobs = list(todo), list(todo.values())
        live = self._settings.verbosity == 1 and sys.stderr.isatty()
        with contextlib.closing(self._pool.run(jobs)) as finished:
            shown = tqdm(finished, total=len(jobs), unit="cell", leave=False, disable=not live)
            for count, (at, attempts) in enumerate(shown, 1):
                done[keys[at]], job = attempts, jobs[at]
                record = held_to(representative(attempts), job.accepted)
                if all(attempt.decided for attempt in attempts):
                    self._store.keep(keys[at], health[job.toolchain.name].stamp, attempts)
                if self._settings.verbosity > 1 or not record.passed or (not live and count % 50 == 0):
                    cell = f"{job.model.name} on {job.toolchain.name}"
                    self._progress.say(f"[{count}/{len(jobs)}] {cell}: {shorten(record.summary, _LINE)}")
        return done

    def _before(self, model: SuiteModel, toolchain: str) -> Baseline:
        """The cell's baseline.

        A model is followed by its name through re-exports, so a new file neither makes a known failure new nor
        hides a decline. A name that is new has the baseline of its content, as after a renaming.
        """
        key = model.key, toolchain
        own = self._store.baseline(key)
        named = None if model.problem else self._store.key_last_named(model.entry.name, toolchain)
        # The night on which one graph last passed says nothing of another.
        return own if named in (None, key) else replace(self._store.baseline(named or key), good=own.good)

    def _judge(
        self, model: SuiteModel, toolchain: str, attempts: Mapping[Key, Attempts], is_first: bool
    ) -> CellResult:
        key, before = (model.key, toolchain), self._before(model, toolchain)
        held = tuple(held_to(attempt, before.accepted) for attempt in attempts[key])
        state, baseline = judge(before, held, self._store.night, is_first or self._settings.accept)
        return CellResult(key, model.entry.name, state, representative(held), held, baseline, before)
