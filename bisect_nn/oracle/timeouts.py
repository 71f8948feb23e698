"""How long to wait for a candidate."""

import math

from bisect_nn.failure import Kind, Outcome
from bisect_nn.oracle.target import Target
from bisect_nn.toolchain.config import DEFAULT_TIMEOUT

_LEAST = 120.0
_LEAST_FOR_HANGS = 1.0
_PATIENCE = 4


class TimeoutPolicy:
    """For a crash the timeout is generous, since a compile that passes takes far longer than one that crashes.

    For a hang, every step of progress costs a whole timeout. Candidates therefore get a few times the
    longest run that has finished, and only the result gets the full time. If the result then finishes, the
    search is done again with a longer timeout.
    """

    def __init__(self, given: float | None, target: Target) -> None:
        self.full = given or DEFAULT_TIMEOUT
        """The timeout for the whole model."""
        self._given, self._for_hang = given, target.is_hang
        self._original = target.original.outcome.observation.seconds
        self._longest = target.control_seconds

    @property
    def candidate(self) -> float:
        """The timeout for a smaller model."""
        if self._for_hang:
            # With whole powers of two, jitter rarely changes which stored timeouts still count.
            return min(self.full, float(2 ** math.ceil(math.log2(max(_LEAST_FOR_HANGS, 4 * self._longest)))))
        return self._given or max(_LEAST, 20 * self._original, 5 * self._longest)

    @property
    def may_be_slow(self) -> bool:
        """Whether a part of the model took so long that the whole may be slow and not hung."""
        return self._for_hang and self._longest > self.full / _PATIENCE

    @property
    def patient(self) -> float:
        """The timeout for the one run that tells a slow toolchain from a hung one."""
        return _PATIENCE * self.full

    def observe(self, outcome: Outcome) -> None:
        if outcome.kind is not Kind.HANG:
            self._longest = max(self._longest, outcome.observation.seconds)
