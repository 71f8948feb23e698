"""Find the smallest set of layers that meets the target on the toolchain, in few runs of it.

The CPU predicts which set is enough. Each run then corrects the prediction, and narrows the range that is left.
"""

import bisect
import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bisect_nn.failure.accuracy import Accuracy, noise_of
from bisect_nn.layerwise.bench import Measured
from bisect_nn.oracle.budget import BudgetSpent

# With no set found yet and few runs left, the search aims this far past the target.
_SAFE_AIM = 0.5
_LEAST_SLOPE = 0.5


@dataclass(frozen=True)
class Goal:
    min_sqnr: float | None
    min_cosine: float | None

    @property
    def noise(self) -> float:
        """About the most that meets it."""
        limits = [] if self.min_sqnr is None else [noise_of(self.min_sqnr)]
        return min([*limits, *([] if self.min_cosine is None else [_noise_at(self.min_cosine)])])

    def shortfall(self, outputs: Iterable[Accuracy]) -> float:
        """The worst output's noise in units of what is allowed, so that 1 or less meets the goal."""
        ratios = [0.0]
        for one in outputs:
            ratios += [] if self.min_sqnr is None else [noise_of(one.sqnr_db - self.min_sqnr)]
            ratios += [] if self.min_cosine is None else [_noise_at(one.cosine) / _noise_at(self.min_cosine)]
        return max(ratios)


def _noise_at(cosine: float) -> float:
    """The noise that gives this cosine, if it is independent of the signal."""
    return max(1 / max(cosine, 1e-3) ** 2 - 1, 1e-12)


class Search:
    def __init__(
        self,
        sets: Sequence[frozenset[int]],
        goal: Goal,
        unwidened: float,
        simulate: Callable[[frozenset[int]], Sequence[float]],
        run: Callable[[frozenset[int]], Measured | None],
    ) -> None:
        """`sets` start with the empty one, which has the shortfall `unwidened` on the toolchain.

        `simulate` gives a set's shortfall on the CPU in each sample. `run` uses the first of those samples.
        """
        self._sets, self._goal, self._simulate, self._run = list(sets), goal, simulate, run
        self._unwidened = unwidened
        self._misses, self._meets = 0, len(self._sets)
        """The places of the largest set that missed the goal, and of the smallest that met it."""
        self._latest = 1.0, 1.0
        """The shortfall of the latest run, on the toolchain and on the CPU."""
        self.runs: list[Measured] = []
        self.best: Measured | None = None

    @property
    def is_finished(self) -> bool:
        return self._meets - self._misses == 1

    def run(self, most_runs: int) -> None:
        with contextlib.suppress(BudgetSpent):
            while not self.is_finished and (left := most_runs - len(self.runs)) > 0:
                self._try(self._next(left))

    def _next(self, runs_left: int) -> int:
        if self.best is None and runs_left == 1 and self.runs:
            return self._meets - 1
        aim = _SAFE_AIM if self.best is None and runs_left <= 2 else 1.0
        places = range(self._misses + 1, self._meets)
        first = bisect.bisect_left(places, True, key=lambda at: self._predicted(self._sets[at]) <= aim)
        return places[min(first, len(places) - 1)]

    def _predicted(self, wide: frozenset[int], first_sample: int = 0) -> float:
        """The toolchain's noise is taken to be a multiple of the CPU's, plus a floor of its own.

        The line goes through the latest run, and through that of the model as it is where that makes sense.
        """
        real, simulated = self._latest
        start = self._simulate(self._sets[0])[0]
        slope = (self._unwidened - real) / (start - simulated) if start > 2 * simulated else 1.0
        slope = min(max(slope, _LEAST_SLOPE), real / max(simulated, 1e-12))
        return real + slope * (max(self._simulate(wide)[first_sample:], default=-math.inf) - simulated)

    def _try(self, at: int) -> None:
        wide = self._sets[at]
        measured = self._run(wide)
        self.runs += [measured] if measured else []
        if measured is None or not measured.outputs:  # It says nothing of the sets beside it.
            del self._sets[at]
            self._meets -= 1
            return
        self._latest = max(self._goal.shortfall(measured.outputs.values()), 1e-12), self._simulate(wide)[0]
        is_last_hope = at == len(self._sets) - 1
        if measured.passes and (is_last_hope or self._predicted(wide, first_sample=1) <= 1):
            self._meets, self.best = at, measured
        else:
            self._misses = at
