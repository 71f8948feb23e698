"""The model that passes would end at if every candidate failed. One run of it often saves all of theirs."""

from collections.abc import Generator, Iterable, Sequence

from bisect_nn.failure import Outcome, Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.problem import Build, Probe
from bisect_nn.oracle.target import Failing
from bisect_nn.reduction.passes import Pass
from bisect_nn.search import Ask, first


def end_state(start: Failing, passes: Sequence[Pass], original: Candidate) -> Candidate:
    """Nothing is run."""
    problem = _Optimist(start.model, start.outcome, original)
    for run in passes:
        run(problem)
    return problem.best


class _Optimist:
    """A `Problem` that adopts every valid candidate which is smaller."""

    def __init__(self, best: Candidate, best_outcome: Outcome, original: Candidate) -> None:
        self.best, self.best_outcome, self._original = best, best_outcome, original

    def asker(self, build: Build[Probe], sideways: bool = False) -> Ask[Probe]:
        def ask(probes: Iterable[Probe]) -> Generator[tuple[Probe, Verdict], None, None]:
            for probe in probes:
                candidate = build(probe)
                if (
                    candidate
                    and candidate.smaller_than(self.best)
                    and not candidate.is_broken_unlike(self._original)
                ):
                    self.best = candidate
                    yield probe, Verdict.SAME
                else:
                    yield probe, Verdict.UNDECIDED

        return ask

    def offer(self, candidates: Iterable[Candidate | None]) -> bool:
        return first(self.asker(lambda candidate: candidate), candidates) is not None
