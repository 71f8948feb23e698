"""The opening checks, which show that the original fails and that the model is the cause, not the setup."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from bisect_nn.errors import InputError, NoFailureError
from bisect_nn.failure import Classifier, Kind, Outcome, Status
from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.offload import Refusal
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.session import Session
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.reduction.blame import no_ticket
from bisect_nn.text.units import counted
from bisect_nn.toolchain.cache_keys import cache_scope
from bisect_nn.toolchain.check import Checked, RunOnce, check_model, with_control
from bisect_nn.toolchain.kinds.base import Start
from bisect_nn.toolchain.setup_checks import require_accelerator, require_verdict

# Four rounds miss a failure with a rate of 70% once in 120 times. A slow toolchain gets two.
_ROUNDS, _LEAST_ROUNDS, _SLOW_SECONDS = 4, 2, 300.0
CONTROL = "trivial model"


def find_target(
    session: Session,
    forms: Iterable[tuple[int, Candidate]],
    run: RunOnce | None = None,
    refusal: Refusal | None = None,
) -> Target:
    """The target for the first form of the model that fails. Each form comes with the number of its sample."""
    runner, rounds = session.runner, _Rounds(session, run or session.run_afresh)
    try:
        checked = check_model(runner, rounds.of(forms), rounds.run, control=False, refusal=refusal)
    except BudgetSpent:
        raise InputError(
            "the budget ran out before the toolchain had finished with the original. Raise --budget, or if the "
            "toolchain hangs, give a --timeout that is well under it."
        ) from None
    outcome = require_verdict(checked.outcome)
    if outcome.status is Status.PASS:
        hint = "".join(f" {doubt}" for doubt in runner.toolchain.doubts_about_a_pass(outcome.observation))
        offload = outcome.observation.offload
        if offload and offload.nodes < offload.total and not runner.config.require_offload:
            hint += f" It has {offload}: to reduce the fallback, add --require-offload all."
        hint += f" Some {tie}." if (tie := outcome.observation.tie_note) else ""
        hint += "" if runner.config.compares else " If its numbers are wrong, add --compare."
        hint += "" if runner.config.repeat else " A failure that comes only now and then may need --repeat."
        raise NoFailureError(
            f"the model does not fail: it passed {counted(rounds.runs, 'run')} of {runner.toolchain.name}.{hint}"
        )
    if not checked.fails_as_asked:
        lack = (
            "not with the fallback that was seen"
            if refusal
            else "its log does not have what --match asks for"
        )
        raise NoFailureError(f"the model fails, but {lack}: {outcome.summary}")
    if outcome.mismatch and outcome.fault is Fault.PRECISION:
        raise no_ticket(
            outcome, f"The cause is the precision, and no bug of the toolchain: {outcome.mismatch.why}."
        )
    if checked.sample:
        session.progress.note(
            f"sample {checked.sample + 1} is the first that fails, and is used from here on"
        )
    scope = cache_scope(runner.toolchain, outcome)
    if not _is_crash(outcome):
        session.progress.step(CONTROL, checked.model.node_count)
        with contextlib.suppress(BudgetSpent):
            checked = with_control(runner, checked, partial(session.run_afresh, start=Start.WARM))
            if outcome.kind is Kind.FALLBACK and outcome.observation.stayed_on_cpu:
                require_accelerator(
                    checked.model, lambda model: session.run_afresh(model, checked.classifier)
                )
    classifier = replace(checked.classifier, is_known_to_run=True, refusal=outcome.refusal)
    target = Target(Failing(checked.model, checked.outcome), classifier, scope, checked.control_seconds)
    # A model that has passed before it failed is flaky, so one pass of a candidate proves little.
    return replace(target, repeats=2) if session.first_run_passed(target, rounds.current > 0) else target


def after_control_run(session: Session, target: Target) -> Target:
    """Make the control run that was skipped for a crash at first.

    Raises if a trivial model fails in the same way.
    """
    timeout = session.runner.config.full_timeout
    checked = Checked(0, target.original.model, target.original.outcome, target.classifier)
    with contextlib.suppress(BudgetSpent):
        checked = with_control(
            session.runner, checked, lambda model, _: session.run(target, model, "control", timeout)
        )
    return replace(target.read_with(checked.classifier), control_seconds=checked.control_seconds)


class _Rounds:
    """Goes over the model's forms again and again, since a failure may be flaky."""

    def __init__(self, session: Session, run: RunOnce) -> None:
        self._session, self._run = session, run
        self._seconds, self._rounds = 0.0, _ROUNDS
        self.current = self.runs = 0

    def of(self, forms: Iterable[tuple[int, Candidate]]) -> Iterator[tuple[int, Candidate]]:
        for number in itertools.count():
            if number >= self._rounds or (number >= _LEAST_ROUNDS and self._seconds > _SLOW_SECONDS):
                return
            self.current = number
            forms, again = itertools.tee(forms)
            for form in again:
                self._rounds = max(self._rounds, self._session.passes_needed(form[1]))
                if self.runs and not self._session.budget.allows():
                    return
                yield form

    def run(self, model: Candidate, classifier: Classifier) -> Outcome:
        self._session.progress.step("original", model.node_count)
        outcome = self._run(model, classifier)
        self.runs, self._seconds = self.runs + 1, self._seconds + outcome.observation.seconds
        return outcome


def _is_crash(outcome: Outcome) -> bool:
    """Whether the control run can wait.

    A crash's signature does not need it, and any passing candidate clears the setup.
    """
    signature = outcome.signature
    assert signature is not None
    return bool(signature.signal) and (
        not signature.cause or signature.kind in (Kind.ASSERTION, Kind.UNCAUGHT)
    )
