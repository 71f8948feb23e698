"""Which verdicts of an earlier start to check afresh.

No fingerprint sees every file of a toolchain, so an upgrade can hide from the cache's key. The latest verdicts
that a resumed search has replayed are on its smallest models, and so are the likeliest to show a change.
"""

from collections.abc import Callable

from bisect_nn.failure import Verdict

MOST_CHECKS = 4


class StaleCache(Exception):
    """The toolchain has changed since an earlier start, whose runs are now forgotten. The search must begin again."""


class SpotChecks:
    def __init__(self) -> None:
        self._latest: dict[Verdict, Callable[[], Verdict]] = {}
        self._left = MOST_CHECKS

    def offer(self, stored: Verdict, judge_again: Callable[[], Verdict]) -> None:
        self._latest[stored] = judge_again

    def show_a_change(self) -> bool:
        """Repeat the latest run that was offered with each verdict, and compare."""
        while self._latest and self._left:
            self._left -= 1
            stored, judge_again = self._latest.popitem()
            # One failure refutes a stored pass, but one pass may be a flaky failure's luck.
            tries = 1 if stored is Verdict.PASSES else 2
            if all(judge_again() not in (stored, Verdict.UNDECIDED) for _ in range(tries)):
                self._latest.clear()
                return True
        return False
