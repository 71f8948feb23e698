"""Judge candidates against a target, with repeats for a flaky failure and speculative runs on idle slots."""

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic

from bisect_nn.errors import NoFailureError, ToolchainError
from bisect_nn.failure import Kind, Outcome, Status, Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.problem import Build, Probe
from bisect_nn.oracle.session import Session, Trial
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.oracle.timeouts import TimeoutPolicy
from bisect_nn.toolchain.kinds.base import Start
from bisect_nn.toolchain.trivial import trivial_models

_DEBUG_MARGIN = 5


@dataclass(frozen=True)
class Judged(Generic[Probe]):
    probe: Probe
    candidate: Candidate | None
    """None if the probe could not be built, and so was not run."""
    verdict: Verdict
    outcome: Outcome | None

    @property
    def failing(self) -> Failing:
        assert self.candidate and self.outcome
        return Failing(self.candidate, self.outcome)


@dataclass(frozen=True)
class _PlannedRun(Generic[Probe]):
    number: int
    probe: Probe
    candidate: Candidate | None
    attempt: int


class Oracle:
    def __init__(self, session: Session, target: Target, saw_a_pass: bool = False) -> None:
        self.session, self.target = session, target
        self.timeouts = TimeoutPolicy(session.runner.config.timeout, target)
        self.saw_a_pass = saw_a_pass
        """True once a candidate has passed, which shows that the setup is not what fails."""
        self.hang_in_doubt = False
        """True if the toolchain may be only slow, and the budget had no room to find out."""
        self._was_patient = False
        self._is_hasty = False

    def retarget(self, target: Target) -> None:
        """Switch to a refined target for the same failure. What is known of run times is kept."""
        self.target = target

    @contextlib.contextmanager
    def hastily(self) -> Iterator[None]:
        """Ask for a third of the passes that a flaky failure calls for. No claim may rest on such a verdict."""
        self._is_hasty = True
        try:
            yield
        finally:
            self._is_hasty = False

    def judge(self, probes: Iterable[Probe], build: Build[Probe]) -> Generator[Judged[Probe], None, None]:
        """Yield a verdict for each probe, in order. With several jobs, later probes start early.

        What such a speculative run finds is used only when its turn comes, so that the number of jobs never
        changes the result.
        """
        settled, repeats = -1, self.target.repeats
        if self._is_hasty:
            repeats = min(repeats, max(2, math.ceil(repeats / 3)))
        built = ((probe, build(probe)) for probe in probes)
        planned = (
            _PlannedRun(number, probe, candidate, attempt)
            for number, (probe, candidate) in enumerate(built)
            for attempt in range(repeats if candidate else 1)
            if number > settled
        )
        ahead: deque[tuple[_PlannedRun[Probe], Trial | None]] = deque()
        try:
            while True:
                while (not ahead or self._has_idle_slot(ahead)) and (step := next(planned, None)):
                    ahead.append((step, self._start(step)))
                if not ahead:
                    return
                step, trial = ahead.popleft()
                if step.candidate is None or trial is None:
                    yield Judged(step.probe, None, Verdict.UNDECIDED, None)
                elif step.number > settled:
                    verdict, outcome = self._weigh(step.candidate, self._read(step.candidate, trial))
                    if verdict is not Verdict.PASSES or step.attempt == repeats - 1:
                        settled = step.number
                        yield Judged(step.probe, step.candidate, verdict, outcome)
        finally:
            for _, unwanted in ahead:
                if unwanted:
                    unwanted.cancel.set()

    def repeat(
        self, candidate: Candidate, labels: Iterable[str], start: Start = Start.WARM
    ) -> Iterator[tuple[Verdict, Outcome]]:
        """Run one candidate once for each label, as long as the budget lasts. A hang gets the full timeout."""
        timeout = self.timeouts.full if self.target.is_hang else self.timeouts.candidate
        labels = iter(labels)
        # Every run is wanted, so with several jobs a long queue keeps all slots busy.
        while batch := list(itertools.islice(labels, 8 * self.session.runner.jobs - 7)):
            started = []
            try:
                for label in batch:
                    started.append(self.session.start(self.target, candidate, label, timeout, start))
            except BudgetSpent:
                labels = iter(())
            for trial in started:
                with contextlib.suppress(BudgetSpent):
                    outcome = trial.outcome()
                    self.timeouts.observe(outcome)
                    yield self.target.verdict(outcome), outcome

    def start_backtrace(self, candidate: Candidate, label: str = "gdb") -> Trial:
        """Start a run under gdb.

        The candidate is known to crash, so it gets little more time than the original took.
        """
        seconds = self.target.original.outcome.observation.seconds
        timeout = min(self.timeouts.candidate, _DEBUG_MARGIN * (1 + seconds))
        return self.session.start(self.target, candidate, label, timeout, Start.DEBUG)

    def backtrace(self, candidate: Candidate, label: str = "gdb") -> Outcome | None:
        """Run the candidate under gdb, and return its crash if that has native frames."""
        labels = (label + " again" * attempt for attempt in range(self.target.repeats))
        runs = (self.start_backtrace(candidate, one).outcome() for one in labels)
        return next((outcome for outcome in runs if outcome.frames), None)

    def _has_idle_slot(self, ahead: Iterable[tuple[object, Trial | None]]) -> bool:
        trials = [trial for _, trial in ahead if trial]
        running = {trial.future for trial in trials if not trial.future.done()}
        if not trials or trials[0].future not in running:
            return False  # The next verdict is at hand, and may make what follows it unwanted.
        return len(running) < self.session.runner.jobs and self.session.budget.allows()

    def _start(self, step: _PlannedRun[Probe]) -> Trial | None:
        if step.candidate is None:
            return None
        return self.session.start(self.target, step.candidate, str(step.attempt), self.timeouts.candidate)

    def _read(self, candidate: Candidate, trial: Trial) -> Outcome:
        """The outcome of a run, which may have started before the latest thing was learnt."""
        outcome = trial.outcome()
        if outcome.signature and trial.classifier.learnt != self.target.classifier.learnt:
            return self.target.reread(Failing(candidate, outcome)).outcome
        return outcome

    def _weigh(self, candidate: Candidate, outcome: Outcome) -> tuple[Verdict, Outcome]:
        self.timeouts.observe(outcome)
        if self.timeouts.may_be_slow and not self._was_patient:
            self._rule_out_slowness()
        if outcome.status is Status.SETUP:
            self._recheck_setup(outcome)
        verdict = self.target.verdict(outcome)
        if verdict is Verdict.SAME and self.target.required_frame and not outcome.frames:
            traced = self.backtrace(candidate)
            if traced is None or traced.signature is None:
                verdict = Verdict.UNDECIDED
            elif traced.signature.frame != self.target.required_frame:
                verdict, outcome = Verdict.OTHER, traced
        self.saw_a_pass |= verdict is Verdict.PASSES
        return verdict, outcome

    def _recheck_setup(self, outcome: Outcome) -> None:
        """Raise if the setup has broken since the start.

        If a trivial model still runs, only this candidate is refused.
        """
        trivial = next(trivial_models(self.target.original.model.workspace))
        if self.session.run_afresh(trivial, self.target.classifier).status is Status.SETUP:
            raise ToolchainError(f"{outcome.summary} The same command then goes on where it stopped.")

    def _rule_out_slowness(self) -> None:
        """Run the original with a longer timeout. This is the only wait past --timeout."""
        session, seconds, self._was_patient = self.session, self.timeouts.patient, True
        if seconds > session.budget.seconds_left() / 2:
            self.hang_in_doubt = True
            return
        session.progress.note(
            f"parts of the model are slow, so the original is run once more for up to {seconds:g} s, to tell "
            "a slow toolchain from a hung one"
        )
        # Stored runs are found by this label, so it stays as it is.
        outcome = session.run(self.target, self.target.original.model, "patient", seconds, Start.COLD)
        if outcome.kind is not Kind.HANG:
            raise NoFailureError(
                f"the toolchain is slow, not hung: given more time, it ended after "
                f"{outcome.observation.seconds:.0f} s ({outcome.summary}). Raise --timeout."
            )
