"""Work out a cell's state from its baseline and its latest runs. Nothing here runs or stores anything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from bisect_nn.failure import Status
from bisect_nn.regress.state.declines import with_best_measures
from bisect_nn.regress.state.record import RunRecord


class State(str, Enum):
    """A cell's state. The states are listed with the most urgent first."""

    NEW = "new failure"
    CHANGED = "changed failure"
    FLAKY = "flaky"
    UNDECIDED = "undecided"
    FIXED = "fixed"
    KNOWN = "known failure"
    PASSING = "still passing"


@dataclass(frozen=True)
class Baseline:
    """The stored results of one model on one toolchain, against which a new run is judged."""

    accepted: RunRecord | None = None
    """The accepted result: the last pass, or a failure that was there from the start or that the user accepted."""
    last: RunRecord | None = None
    """The last confirmed verdict."""
    good: int | None = None
    """The last night on which it passed."""

    @property
    def red(self) -> bool:
        """Whether the cell has a failure that is neither fixed nor accepted."""
        last, accepted = self.last, self.accepted
        if not (last and last.failed):
            return False
        return last.plain is not None or not (accepted and accepted.alike(last, same_model=True))


def representative(attempts: Sequence[RunRecord]) -> RunRecord:
    """The attempt to show: a broken setup, or else a failure, or else the last."""
    faults = (attempt for attempt in attempts if attempt.fault)
    return next(faults, None) or next((attempt for attempt in attempts if attempt.failed), attempts[-1])


def judge(
    before: Baseline, attempts: Sequence[RunRecord], night: int, accept: bool
) -> tuple[State, Baseline]:
    """The cell's state and new baseline.

    `accept` accepts a failure, and a flaky or undecided run changes nothing.
    """
    first = attempts[0]
    if not all(attempt.decided for attempt in attempts):
        state, after = State.UNDECIDED, before
    elif _flaky(before, attempts):
        state, after = State.FLAKY, before
    elif first.passed:
        state = State.FIXED if before.last and before.last.failed else State.PASSING
        after = Baseline(first, first, night)
    else:
        after = replace(before, last=first)
        was_failing = before.accepted and before.accepted.failed
        state = State.KNOWN if accept or not after.red else State.CHANGED if was_failing else State.NEW
        if after.accepted and not after.red:
            after = replace(after, accepted=with_best_measures(after.accepted, first))
    if accept and after.red and after.last:
        # Once a decline is accepted, the run counts as what it is, so that only a further one shows.
        agreed = after.last.plain or after.last
        if agreed.failed and agreed.signature is None:  # This is a drop in offload that format 1 stored.
            agreed = replace(agreed, status=Status.PASS)
        after = replace(after, accepted=agreed, last=agreed)
    return state, after


def _flaky(before: Baseline, attempts: Sequence[RunRecord]) -> bool:
    """A model that fails every time is failing, even in several ways, unless one of them is the known way."""
    if all(same_result(attempt, attempts[0]) for attempt in attempts):
        return False
    known = before.accepted
    return any(attempt.passed or (known and same_result(known, attempt)) for attempt in attempts)


def same_result(one: RunRecord, other: RunRecord) -> bool:
    """Whether the two are alike, and either both or neither have declined from the baseline."""
    return one.alike(other) and (one.plain is None) == (other.plain is None)
