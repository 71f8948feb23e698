"""Whether a remedy has brought a model nearer to passing."""

from collections.abc import Sequence
from enum import Enum, auto

from bisect_nn.failure import Kind, Outcome, Status

_CLEAR_GAIN_DB = 3.0


class Advance(Enum):
    PASSES = auto()
    FURTHER = auto()
    """Another failure has taken this one's place, or there is less of this one."""
    DOUBTFUL = auto()
    """There is another failure, which may well be the remedy's own doing."""
    SAME = auto()
    NONE = auto()
    """There is no verdict, or a failure is back that had been overcome."""


def is_same(before: Outcome, after: Outcome) -> bool:
    return bool(before.signature and after.signature and before.signature.matches(after.signature))


def advance(before: Outcome, after: Outcome, overcome: Sequence[Outcome]) -> Advance:
    if after.status is not Status.FAIL:
        return Advance.PASSES if after.status is Status.PASS else Advance.NONE
    if before.mismatch and after.mismatch:
        return Advance.FURTHER if _sqnr(after) >= _sqnr(before) + _CLEAR_GAIN_DB else Advance.SAME
    if before.refusal and after.refusal and _on_cpu(after) < _on_cpu(before):
        return Advance.FURTHER
    if is_same(before, after):
        return Advance.SAME
    if any(is_same(earlier, after) for earlier in overcome):
        return Advance.NONE
    # A model that ran, if only on the CPU or with wrong numbers, was nearer to passing than one that does not.
    is_worse = (before.mismatch and not after.refusal) or (before.refusal and not after.mismatch)
    return Advance.DOUBTFUL if is_worse or after.kind in (Kind.HANG, Kind.OUT_OF_MEMORY) else Advance.FURTHER


def _sqnr(outcome: Outcome) -> float:
    return min((one.sqnr_db for one in outcome.observation.accuracy.values()), default=-1e3)


def _on_cpu(outcome: Outcome) -> int:
    count, total = outcome.observation.offloaded or (0, 0)
    return total - count
