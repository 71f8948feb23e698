"""Which verdicts of an earlier start to check afresh.

No fingerprint sees every file of a toolchain, so an upgrade can hide from the cache's key. The latest verdicts
that a resumed search has replayed are on its smallest models, and so are the likeliest to show a change.
"""

from collections.abc import Callable

from bisect_nn.failure import Kind, Outcome, Status

MOST_CHECKS = 4


class StaleCache(Exception):
    """The toolchain has changed since an earlier start, whose runs are now forgotten. The search must begin again."""


class SpotChecks:
    def __init__(self) -> None:
        self._latest: dict[Status, Callable[[], Outcome]] = {}
        self._left = MOST_CHECKS

    def offer(self, stored: Status, run_again: Callable[[], Outcome]) -> None:
        self._latest[stored] = run_again

    def show_a_change(self) -> bool:
        """Run the latest pass and the latest failure that were offered, and compare."""
        while self._latest and self._left:
            self._left -= 1
            stored, run_again = self._latest.popitem()
            # One failure refutes a stored pass, but one pass may be a flaky failure's luck.
            if all(_contradicts(run_again(), stored) for _ in range(1 if stored is Status.PASS else 2)):
                self._latest.clear()
                return True
        return False


def _contradicts(outcome: Outcome, stored: Status) -> bool:
    return {outcome.status, stored} == {Status.PASS, Status.FAIL} and outcome.kind is not Kind.HANG
