"""Which verdicts of an earlier start to check afresh.

No fingerprint sees every file of a toolchain, so an upgrade can hide from the cache's key. The latest verdicts
that a resumed search has replayed are on its smallest models, and so are the likeliest to show a change.
"""

from collections.abc import Callable, Iterator

from bisect_nn.failure import Outcome, Status

_MOST_RUNS = 4


class StaleCache(Exception):
    """The toolchain has changed since an earlier start, whose runs are now forgotten. The search must begin again."""


class SpotChecks:
    def __init__(self) -> None:
        self._latest: dict[Status, Callable[[], Outcome]] = {}
        self._left = _MOST_RUNS

    def offer(self, stored: Status, run_again: Callable[[], Outcome]) -> None:
        self._latest[stored] = run_again

    def due(self) -> Iterator[tuple[Status, Callable[[], Outcome]]]:
        """The latest pass and the latest failure that were offered, each once."""
        while self._latest and self._left:
            self._left -= 1
            yield self._latest.popitem()


def contradicts(outcome: Outcome, stored: Status) -> bool:
    return {outcome.status, stored} == {Status.PASS, Status.FAIL}
