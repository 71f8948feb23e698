"""Limits on a whole reduction."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

# No later step may claim more of the time than this, or a few slow runs would leave none for the search.
_MOST_KEPT_BACK = 0.25


class BudgetSpent(Exception):
    """No more runs may be started for the present purpose."""


class Budget:
    """Counts real toolchain runs and their time. A verdict from the cache is free."""

    def __init__(
        self,
        max_runs: int | None = None,
        seconds: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.runs = 0
        self._clock, self._started = clock, clock()
        self._max_runs = math.inf if max_runs is None else max_runs
        self._seconds = math.inf if seconds is None else seconds
        self._kept_back: list[tuple[int, float]] = []
        self._typical = 0.0

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    def allows(self, runs: int = 1) -> bool:
        reserve = sum(count for count, _ in self._kept_back)
        return self.runs + reserve + runs <= self._max_runs and self.seconds_left() > 0

    def seconds_left(self) -> float:
        """How long a run that starts now may take."""
        wanted = (count * self._typical + seconds for count, seconds in self._kept_back)
        reserve = sum(min(seconds, _MOST_KEPT_BACK * self._seconds) for seconds in wanted)
        return self._seconds - self.elapsed - reserve

    def spend(self) -> None:
        if not self.allows():
            raise BudgetSpent
        self.runs += 1

    def observe(self, seconds: float) -> None:
        """Update the estimate of a run's time. Runs get cheaper as the model shrinks, so the latest weigh most."""
        self._typical = (self._typical + seconds) / 2 if self._typical else seconds

    def share(self, wanted: int, least: int) -> int:
        """How many runs to keep back for later steps, so that a small budget still leaves some for now."""
        return int(min(wanted, max(least, self._max_runs / 4)))

    @contextlib.contextmanager
    def keeping_back(self, runs: int, seconds: float = 0.0) -> Iterator[None]:
        """Leave this many runs, the time that they take, and these further seconds for later steps."""
        self._kept_back.append((runs, seconds))
        try:
            yield
        finally:
            self._kept_back.pop()
