"""Keep a mismatch at about its size while its nodes get smaller sizes and other values."""

from bisect_nn.failure.events import Tie
from bisect_nn.oracle.target import Failing

_FEW_VALUES_OFF, _NEARLY_ALL_OFF = 0.1, 0.9
# The error may change tenfold.
_MOST_DB = 20.0


def has_drifted(before: Failing, after: Failing, has_other_values: bool) -> bool:
    """Whether the same nodes are now wrong in so different a measure that it may be another fault.

    Smaller sizes may make an error larger, since more of the values are then at an edge. Other values may
    make no new tie, which would keep the repro failing once the bug is mended.
    """
    was, now = before.outcome.mismatch, after.outcome.mismatch
    if not (was and now) or before.model.node_count != after.model.node_count:
        return False
    if has_other_values and after.outcome.observation.last(Tie) and not before.outcome.observation.last(Tie):
        return True
    if has_other_values and 0 < was.share <= _FEW_VALUES_OFF and now.share >= _NEARLY_ALL_OFF:
        return True
    old, new = (
        before.outcome.observation.accuracy.get(was.output),
        after.outcome.observation.accuracy.get(now.output),
    )
    if not (old and new):
        return False
    # All garbage is alike.
    gain = max(new.sqnr_db, 0) - max(old.sqnr_db, 0)
    return gain > _MOST_DB or (has_other_values and -gain > _MOST_DB)
