"""Work out a cell's state from its baseline and its latest runs. Nothing here runs or stores anything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from bisect_nn.failure import Status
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
        return bool(
            self.last
            and self.last.failed
            and not (self.accepted and self.accepted.alike(self.last, same_model=True))
        )

    @property
    def floor(self) -> tuple[int, int] | None:
        return self.accepted.offloaded if self.accepted and self.accepted.passed else None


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
    if accept and after.red and after.last:
        # An accepted drop is a pass with a lower floor, so that a further drop shows.
        agreed = replace(after.last, status=Status.PASS) if after.last.dropped else after.last
        after = replace(after, accepted=agreed, last=agreed)
    return state, after


def _flaky(before: Baseline, attempts: Sequence[RunRecord]) -> bool:
    """A model that fails every time is failing, even in several ways, unless one of them is the known way."""
    if all(attempt.alike(attempts[0]) for attempt in attempts):
        return False
    return any(attempt.passed or (before.accepted and before.accepted.alike(attempt)) for attempt in attempts)
