"""The session, through which every toolchain run goes: it has the run cache, the budget and a pool of threads."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bisect_nn.failure import Classifier, Kind, Observation, Outcome, Status, Verdict, events
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import Budget, BudgetSpent
from bisect_nn.oracle.cache import RunCache
from bisect_nn.oracle.spot_checks import SpotChecks, StaleCache
from bisect_nn.oracle.target import Target
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds.base import Start
from bisect_nn.toolchain.runner import Runner

_Key = tuple[str, str, str]
"""A scope, a candidate's digest and a label."""
# With fewer runs left than this, checks would keep a search that resumes in small steps from getting on.
_ROOM_FOR_CHECKS = 6
_FIRST_TRY = "0"


class ForksMislead(Exception):
    """The failure differs in a warm worker. Its runs are now forgotten, and the search must begin again, cold."""


@dataclass(frozen=True)
class Trial:
    """One run, which may still be going."""

    future: Future[Outcome]
    classifier: Classifier
    cancel: threading.Event = field(default_factory=threading.Event)

    def outcome(self) -> Outcome:
        """Raises BudgetSpent if the time budget ended the run."""
        try:
            return self.future.result()
        finally:
            self.cancel.set()  # On Ctrl-C, this stops the run.

    @property
    def is_running(self) -> bool:
        return not (self.future.done() or self.cancel.is_set())


class Session:
    """It owns the runner, the cache and the budget, and holds nothing about any one failure."""

    def __init__(self, runner: Runner, cache: RunCache, budget: Budget, progress: Progress) -> None:
        self.runner, self.budget, self.progress = runner, budget, progress
        self._cache = cache
        self._threads = ThreadPoolExecutor(runner.jobs)
        self._running: dict[_Key, Trial] = {}
        self._undecided: dict[_Key, Observation] = {}
        """Runs with no verdict. They are not asked for twice in one start, and are never stored."""
        self._closing = threading.Event()
        self._spot_checks, self._distrusts = SpotChecks(), False

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, runner: Runner, cache_file: Path | None, budget: Budget, progress: Progress
    ) -> Iterator["Session"]:
        cache = RunCache(cache_file if runner.toolchain.is_identifiable else None)
        with (
            runner,
            contextlib.closing(cache),
            contextlib.closing(cls(runner, cache, budget, progress)) as session,
        ):
            yield session

    @contextlib.contextmanager
    def with_config(self, config: Config, jobs: int = 1) -> Iterator["Session"]:
        """A session on another toolchain or with other options, which shares this one's cache and budget."""
        with (
            Runner.open(config, jobs, self.progress.note) as runner,
            contextlib.closing(Session(runner, self._cache, self.budget, self.progress)) as session,
        ):
            session._distrusts = self._distrusts
            yield session

    @contextlib.contextmanager
    def distrusting_earlier_starts(self) -> Iterator[None]:
        """For runs that a claim rests on: what an earlier start saw pass, or fail otherwise, is run again."""
        self._distrusts = True
        try:
            yield
        finally:
            self._distrusts = False

    def close(self) -> None:
        """Stop the runs that are still going."""
        self._closing.set()
        for trial in self._running.values():
            trial.cancel.set()
        self._threads.shutdown(cancel_futures=True)

    def run_afresh(
        self,
        candidate: Candidate,
        classifier: Classifier,
        timeout: float | None = None,
        start: Start = Start.COLD,
    ) -> Outcome:
        """Run whatever the cache holds, by default with the full timeout, and store nothing. Raises BudgetSpent."""
        key, timeout = ("", candidate.digest, ""), timeout or self.runner.config.full_timeout
        return self._submit(key, candidate, classifier, timeout, start, lambda _: None).outcome()

    def run_unless_stored(
        self,
        scope: str,
        candidate: Candidate,
        label: str,
        classifier: Classifier | None = None,
        timeout: float | None = None,
    ) -> Outcome:
        """A run that looks for no failure in particular. Raises BudgetSpent."""
        key, classifier = (scope, candidate.digest, label), classifier or self.runner.classifier(candidate)
        if (seen := self._cache.get(*key)) is not None:
            stored = classifier.classify(seen)
            if not self._distrusts or stored.status is Status.FAIL or self._cache.is_from_this_start(*key):
                return stored
        outcome = self.run_afresh(candidate, classifier, timeout)
        if outcome.status in (Status.PASS, Status.FAIL) and outcome.kind is not Kind.HANG:
            self._cache.put(*key, outcome.observation)
        return outcome

    def run(
        self, target: Target, candidate: Candidate, label: str, timeout: float, start: Start = Start.WARM
    ) -> Outcome:
        return self.start(target, candidate, label, timeout, start).outcome()

    def start(
        self, target: Target, candidate: Candidate, label: str, timeout: float, start: Start = Start.WARM
    ) -> Trial:
        """`label` tells apart the runs of one candidate. Raises BudgetSpent if it takes a run that is not allowed."""
        key = target.scope, candidate.digest, label
        start = Start.COLD if start is Start.WARM and not self.forks(target) else start
        # An edit may add names, which must be masked too.
        classifier = target.classifier.masking(candidate.maskable_names)
        running = self._running.get(key)
        if running and running.is_running and running.classifier == classifier:
            return running
        store = partial(self._store, key, target, timeout)
        submit = partial(self._submit, key, candidate, classifier, timeout, start, store)
        if (seen := self._recall(key, timeout)) is None:
            self._check_stored_verdicts(target)
            return submit()
        stored = classifier.classify(seen)
        if not (start is Start.DEBUG or key in self._undecided or self._cache.is_from_this_start(*key)):
            verdict, passes = target.verdict(stored), self.passes_needed(target.original.model)
            # Until the replay has caught up with what is known of a flaky failure, it makes no claim.
            if self._distrusts and verdict is not Verdict.SAME and target.repeats >= passes:
                self._check_stored_verdicts(target)
                return submit()
            # A flaky failure contradicts itself, and a hang is dear to repeat.
            is_steady = max(target.repeats, passes) == 1 and stored.kind is not Kind.HANG
            if is_steady and label == _FIRST_TRY and not self._distrusts:
                self._spot_checks.offer(verdict, lambda: target.verdict(submit().outcome()))
        done: Future[Outcome] = Future()
        done.set_result(stored)
        return Trial(done, classifier)

    def _check_stored_verdicts(self, target: Target) -> None:
        """Before a new run builds on replayed ones, repeat the latest of those. Raises StaleCache."""
        if not self.budget.allows(_ROOM_FOR_CHECKS):
            return
        if self._spot_checks.show_a_change():
            self._cache.forget_earlier_starts(target.scope)
            raise StaleCache

    def forks(self, target: Target) -> bool:
        """Whether the candidates for this failure run as forks of a warm worker."""
        return self.runner.toolchain.forks and not self._cache.recall(f"cold {target.scope}")

    def warm_up(self, target: Target) -> None:
        """Start the warm workers now, while the first candidate is being made."""
        if self.forks(target):
            for _ in range(self.runner.jobs):
                self._threads.submit(self.runner.warm_up, self._closing)

    def distrust_forks(self, target: Target) -> None:
        """Call this when warm and cold runs disagree. If there were warm ones, it raises ForksMislead."""
        if self.forks(target):
            self._cache.remember(f"cold {target.scope}", 1)
            self._cache.forget(target.scope)
            self._undecided.clear()
            raise ForksMislead

    def first_run_passed(self, target: Target, now: bool) -> bool:
        """Whether the original passed before it failed, at the first start in this folder.

        A later start must search as that one did, or the stored runs would not answer its questions.
        """
        fact = f"first run passed {target.scope} {target.original.model.digest}"
        if self._cache.recall(fact) is None:
            self._cache.remember(fact, now)
        return bool(self._cache.recall(fact))

    def passes_needed(self, model: Candidate) -> int:
        """How many passes of this model an earlier start found to be needed, on any toolchain."""
        return self._cache.recall(f"passes needed {model.digest}") or 1

    def remember_passes_needed(self, target: Target) -> None:
        self._cache.remember(f"passes needed {target.original.model.digest}", target.repeats)

    def times_finished(self, target: Target) -> int:
        """How many earlier starts in this folder ran to their end."""
        return self._cache.times_finished(target.scope)

    def mark_finished(self, target: Target) -> None:
        self._cache.mark_finished(target.scope)

    def forget_runs(self, scope: str) -> None:
        self._cache.forget(scope)

    def _submit(
        self,
        key: _Key,
        candidate: Candidate,
        classifier: Classifier,
        timeout: float,
        start: Start,
        store: Callable[[Outcome], None],
    ) -> Trial:
        self.budget.spend()
        cancel = threading.Event()

        def run() -> Outcome:
            outcome = self._run_within_budget(candidate, classifier, timeout, start, cancel)
            store(outcome)
            self.budget.observe(outcome.observation.seconds)
            self.progress.ran(candidate.node_count, outcome.summary, outcome.observation.seconds)
            return outcome

        self._running = {other: trial for other, trial in self._running.items() if not trial.future.done()}
        self._running[key] = Trial(self._threads.submit(run), classifier, cancel)
        return self._running[key]

    def _run_within_budget(
        self,
        candidate: Candidate,
        classifier: Classifier,
        timeout: float,
        start: Start,
        cancel: threading.Event,
    ) -> Outcome:
        """A run that the deadline ends says nothing of the model, least of all that it hangs."""
        left = self.budget.seconds_left()
        if left <= 0:
            raise BudgetSpent
        outcome = self.runner.run(candidate, classifier, min(timeout, left), start, cancel, longest_wait=left)
        if left < timeout and outcome.kind is Kind.HANG:
            raise BudgetSpent
        return outcome

    def _recall(self, key: _Key, timeout: float) -> Observation | None:
        seen = self._undecided.get(key) or self._cache.get(*key)
        limit = seen.last(events.TimeLimit) if seen else None
        return None if limit and limit.seconds < timeout else seen

    def _store(self, key: _Key, target: Target, timeout: float, outcome: Outcome) -> None:
        seen, timed_out = outcome.observation, outcome.kind is Kind.HANG
        if timed_out:
            seen = replace(seen, events=[*seen.events, events.TimeLimit(timeout)])
        # A timeout is a verdict only when the hang is what is being reduced.
        if outcome.status in (Status.PASS, Status.FAIL) and (target.is_hang or not timed_out):
            self._cache.put(*key, seen)
        elif outcome.status is not Status.SETUP:
            self._undecided[key] = seen
