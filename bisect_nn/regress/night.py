"""One night: check the toolchains, run the corpus and the cells, find the causes, report, and commit."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten

from tqdm import tqdm

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.errors import InputError
from bisect_nn.graph.workspace import Workspace
from bisect_nn.progress import Progress, ShownProgress
from bisect_nn.regress import reports
from bisect_nn.regress.cluster import ClusterPool
from bisect_nn.regress.content import Model, identify
from bisect_nn.regress.corpus import Corpus, after_replay, pinned
from bisect_nn.regress.jobs import Attempts, CellJob, Health, Pool
from bisect_nn.regress.local import LocalPool
from bisect_nn.regress.states import Standing, judge, telling
from bisect_nn.regress.store import Key, Result, Store, open_store
from bisect_nn.regress.suite import Suite, read_suite
from bisect_nn.regress.summarise import Findings, summarise
from bisect_nn.regress.summary import Summary
from bisect_nn.regress.triage import Triage
from bisect_nn.regress.verdict import Fault, Verdict
from bisect_nn.units import counted

_LINE = 100


@dataclass(frozen=True, kw_only=True)
class Settings:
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


def run_night(path: Path, output: Path, settings: Settings) -> Summary:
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
        return _Night(suite, settings, store, pool, workspace).run(folder)


class _Night:
    def __init__(
        self, suite: Suite, settings: Settings, store: Store, pool: Pool, workspace: Workspace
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
            Findings(health, baselines, results, triage, replays, fixed_before), corpus, store
        )
        # Reports first: were the night killed between the two, its news would otherwise never be told.
        reports.write_reports(folder, summary)
        toolchains = {
            name: (state.version, pinned(corpus.toolchain(name).config)) for name, state in working.items()
        }
        store.finish(results, toolchains, list(triage.causes.values()))
        return summary

    def _check_toolchains(self) -> dict[str, Health]:
        health = {}
        for toolchain in self._suite.toolchains:
            health[toolchain.name] = state = self._pool.check(toolchain)
            said = f"unusable: {state.problem}" if state.problem else state.version or "works"
            self._progress.say(f"{toolchain.name}: {said}")
        return health

    def _run_cells(self, models: Sequence[Model], health: Mapping[str, Health]) -> dict[Key, Attempts]:
        """Models with the same content run once."""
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
                    fault = Fault.INPUT if model.problem else state.fault
                    done[key] = (Verdict.none(model.problem or state.problem, fault, state.version),)
                elif earlier := self._store.resumed(key, state.stamp):
                    done[key], resumed = earlier, resumed + 1
                else:
                    before = self._before(model, toolchain.name)
                    reruns = self._suite.reruns
                    todo[key] = CellJob(
                        toolchain, model.entry, state.version, before.last, reruns, before.floor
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
                done[keys[at]], job, verdict = attempts, jobs[at], telling(attempts)
                if all(attempt.decided for attempt in attempts):
                    self._store.keep(keys[at], health[job.toolchain.name].stamp, attempts)
                if self._settings.verbosity > 1 or not verdict.passed or (not live and count % 50 == 0):
                    cell = f"{job.model.name} on {job.toolchain.name}"
                    self._progress.say(f"[{count}/{len(jobs)}] {cell}: {shorten(verdict.summary, _LINE)}")
        return done

    def _before(self, model: Model, toolchain: str) -> Standing:
        """A model that was exported again carries on from the one that had its name, if that was failing.

        So retraining neither turns a known failure into news nor hides the fix. What held for a passing
        model, its offloaded nodes and its last good toolchain, says nothing of another graph.
        """
        own = self._store.standing((model.key, toolchain))
        if own.last or model.problem or not (key := self._store.key_last_named(model.entry.name, toolchain)):
            return own
        earlier = self._store.standing(key)
        accepted, last = (v if v and v.signature else None for v in (earlier.accepted, earlier.last))
        return Standing(accepted, last)

    def _judge(
        self, model: Model, toolchain: str, attempts: Mapping[Key, Attempts], baseline: bool
    ) -> Result:
        key, accept = (model.key, toolchain), baseline or self._settings.accept
        state, standing = judge(self._before(model, toolchain), attempts[key], self._store.night, accept)
        return Result(key, model.entry.name, state, telling(attempts[key]), attempts[key], standing)
