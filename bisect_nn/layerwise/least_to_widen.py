"""Find the smallest set of layers that meets the target on the toolchain, in few runs of it.

The CPU predicts which set is enough. Each run then corrects the prediction, and narrows the range that is left.
"""

import bisect
import contextlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.failure.accuracy import Accuracy, noise_of
from bisect_nn.layerwise.bench import Measured
from bisect_nn.layerwise.frontier import frontier, one_fewer
from bisect_nn.layerwise.layers import Link
from bisect_nn.layerwise.seams import Seams
from bisect_nn.oracle.budget import BudgetSpent

# With no set found yet and few runs left, the search aims this far past the target.
_SAFE_AIM = 0.5
_LEAST_SLOPE = 0.5
# A prediction can be a decibel off, so a set that is expected to miss by less is still tried.
_WORTH_A_TRY = 1.26
# Trimming simulates this many of the cheapest layers, narrows this many for one run, and ends at this many misses.
_SIMULATED, _MOST_TRIMMED, _MOST_MISSES = 16, 4, 2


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
        noises: Mapping[Link, float],
        goal: Goal,
        unwidened: float,
        simulate: Callable[[frozenset[int]], Sequence[float]],
        run: Callable[[frozenset[int]], Measured | None],
        seams: Seams | None = None,
    ) -> None:
        """`unwidened` is the shortfall of the model as it is, on the toolchain.

        `simulate` gives a set's shortfall on the CPU in each sample. `run` uses the first of those samples.
        """
        self._noises, self._goal, self._unwidened = noises, goal, unwidened
        self._simulate, self._run, self._seams = simulate, run, seams
        self._latest = 1.0, 1.0
        """The shortfall of the latest run, on the toolchain and on the CPU."""
        self._runs_left = 0
        self.runs: list[Measured] = []
        self.best: Measured | None = None
        self.is_finished = False
        """False if the runs ended while a smaller set was still expected to meet the goal."""

    def run(self, most_runs: int) -> None:
        self._runs_left = most_runs
        with contextlib.suppress(BudgetSpent):
            self._along_the_frontier()
            self._trim()
            self.is_finished = True

    def _along_the_frontier(self) -> None:
        """`sets` holds those between the largest that missed the goal and the smallest that met it."""
        sets, stride = frontier(self._noises)[1:], 1
        while sets and (at := self._next(sets)) is not None:
            meets = self._try(sets[at], is_last_hope=self.best is None and at == len(sets) - 1)
            if meets is None and self._learns_a_seam(sets[at]):
                closed = sorted(dict.fromkeys(map(self._closed, sets)), key=len)
                sets = [one for one in closed if not self.best or len(one) < len(self.best.wide)]
            elif meets is None:
                # What keeps a set from compiling is likely to be in its neighbours too.
                del sets[at : max(min(at + stride, len(sets) - 1), at + 1)]
                stride *= 3
            else:
                sets = sets[:at] if meets else sets[at + 1 :]

    def _learns_a_seam(self, wide: frozenset[int]) -> bool:
        runs = (run for run in self.runs[-1:] if run.wide == wide)
        return any(self._seams and self._seams.learn(wide, run.outcome.evidence) for run in runs)

    def _closed(self, wide: frozenset[int]) -> frozenset[int]:
        return self._seams.closed(wide) if self._seams else wide

    def _next(self, sets: Sequence[frozenset[int]]) -> int | None:
        """The place of the set to run, or None if none of them is worth it."""
        if self.best is None and self._runs_left == 1 and self.runs:
            return len(sets) - 1
        if self._is_refuted(sets[-1]):
            return len(sets) // 2
        aim = _SAFE_AIM if self.best is None and self._runs_left <= 2 else 1.0
        at = bisect.bisect_left(sets[:-1], True, key=lambda wide: self._predicted(wide) <= aim)
        return at if self.best is None or self._is_worth_a_run(sets[at]) else None

    def _is_refuted(self, largest: frozenset[int]) -> bool:
        """Whether the prediction is no guide, as when the toolchain has an error of its own in some layer."""
        if self._predicted(self.best.wide if self.best else largest) > _WORTH_A_TRY:
            return bool(self.runs)
        missed = (run.wide for run in self.runs if run.outputs and not run.passes)
        return any(self._predicted(wide) < 1 / _WORTH_A_TRY for wide in missed)

    def _trim(self) -> None:
        """Narrow single layers again. Errors do not add up exactly, so the frontier may have passed over a set."""
        tried, misses = {run.wide for run in self.runs}, 0
        while self.best and misses < _MOST_MISSES:
            wide = self.best.wide
            for _ in range(_MOST_TRIMMED):
                closed = [one for one in one_fewer(self._noises, wide) if self._closed(one) == one]
                options = (one for one in closed[:_SIMULATED] if one and one not in tried)
                fewer = min(options, key=self._predicted, default=None)
                if fewer is None or (self._predicted(fewer) > 1 and wide is not self.best.wide):
                    break
                wide = fewer
            if wide is self.best.wide or not self._is_worth_a_run(wide):
                return
            tried.add(wide)
            misses += not self._try(wide)

    def _is_worth_a_run(self, wide: frozenset[int]) -> bool:
        return self._predicted(wide) <= (_WORTH_A_TRY if self._runs_left else 1)

    def _predicted(self, wide: frozenset[int], first_sample: int = 0) -> float:
        """The toolchain's noise is taken to be a multiple of the CPU's, plus a floor of its own.

        The line goes through the latest run, and through that of the model as it is where that makes sense.
        """
        real, simulated = self._latest
        start = self._simulate(frozenset())[0]
        slope = (self._unwidened - real) / (start - simulated) if start > 2 * simulated else 1.0
        slope = min(max(slope, _LEAST_SLOPE), real / max(simulated, 1e-12))
        return real + slope * (max(self._simulate(wide)[first_sample:], default=-math.inf) - simulated)

    def _try(self, wide: frozenset[int], is_last_hope: bool = False) -> bool | None:
        """Whether the set meets the goal, or None if it gives no numbers. Raises BudgetSpent."""
        if self._runs_left <= 0:
            raise BudgetSpent
        if (measured := self._run(wide)) is None:
            return None
        self._runs_left -= 1
        self.runs.append(measured)
        if not measured.outputs:
            return None
        self._latest = max(self._goal.shortfall(measured.outputs.values()), 1e-12), self._simulate(wide)[0]
        if measured.passes and (is_last_hope or self._predicted(wide, first_sample=1) <= 1):
            self.best = measured
        return self.best is measured
