"""Find the few nodes that a failure needs, for a repair. Their sizes and names stay, as in the whole model."""

import contextlib
from collections.abc import Generator, Iterable

from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Judged, Oracle
from bisect_nn.oracle.problem import Build, Probe
from bisect_nn.oracle.shrinker import Flaky, Revised, Shrinker
from bisect_nn.reduction.passes import FEWER_NODES
from bisect_nn.reduction.passes.subgraphs import reduce_subgraphs
from bisect_nn.reduction.reproducibility import measure_rate


class _OutOfProbes(Exception):
    pass


class _Limited(Shrinker):
    """Stored runs count too, so that a resumed search ends at the same model."""

    def __init__(self, oracle: Oracle, probes: int) -> None:
        super().__init__(oracle)
        self._most, self._asked = probes, set[str]()

    def judge(self, probes: Iterable[Probe], build: Build[Probe]) -> Generator[Judged[Probe], None, None]:
        if len(self._asked) >= self._most:
            raise _OutOfProbes
        for judged in super().judge(probes, build):
            self._asked.update([judged.candidate.digest] if judged.candidate else [])
            yield judged
            if len(self._asked) >= self._most:
                raise _OutOfProbes


def locate(probes: int, oracle: Oracle) -> Candidate:
    """The smallest failing model that this many probes find. Raises BudgetSpent."""
    shrinker = _Limited(oracle, probes)
    with contextlib.suppress(_OutOfProbes):
        is_misled = False
        while True:
            try:
                if is_misled:
                    shrinker.recover(shrinker.smallest)
                _shrink(shrinker)
                break
            except Revised:
                is_misled = True
            except Flaky:
                is_misled = True
                _adopt_rate(shrinker)
    # A failure that gives no reason may be a race or a stray pointer, and then one pass proves little.
    if not (shrinker.best_outcome.reason or oracle.target.is_hang or shrinker.knows_rate):
        again = oracle.repeat(shrinker.best, ["repeat 0", "repeat 1"])
        if any(verdict is Verdict.PASSES for verdict, _ in again):
            _adopt_rate(shrinker)
    if not oracle.session.budget.allows():
        raise BudgetSpent
    return shrinker.best


def _shrink(shrinker: Shrinker) -> None:
    """No remedy reaches into a body, so bodies stay whole."""
    count = None
    while count != shrinker.best.node_count:
        count = shrinker.best.node_count
        for run in (run for run in FEWER_NODES if run is not reduce_subgraphs):
            shrinker.begin("locate")
            run(shrinker)


def _adopt_rate(shrinker: Shrinker) -> None:
    oracle = shrinker.oracle
    failures, runs = measure_rate(oracle, shrinker.smallest)
    oracle.retarget(oracle.target.with_failure_rate(failures + 1, runs + 1))
    shrinker.knows_rate = True
