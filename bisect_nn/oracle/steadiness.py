"""What the search's own runs show of whether a failure comes every time."""

from collections import defaultdict

from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.pattern import connected_parts, places_in


class Steadiness:
    def __init__(self) -> None:
        self._failed: set[str] = set()
        self._passed: dict[Candidate, list[frozenset[int]]] = defaultdict(list)
        """For each model that was cut, the nodes of each cut that passed."""

    def observe(self, candidate: Candidate, verdict: Verdict) -> None:
        if verdict is Verdict.SAME:
            self._failed.add(candidate.digest)
        elif verdict is Verdict.PASSES and candidate.cut_from:
            self._passed[candidate.cut_from[0]].append(frozenset(candidate.cut_from[1]))

    def failures(self, result: Candidate) -> int:
        """The runs that speak for a steady failure, with the original's.

        There are none if a cut has passed that held the result's ops, wired in the same way.
        """
        parts = [set(part) for part in connected_parts(result.index)]
        for source, cuts in self._passed.items():
            places = places_in(result, source.index, attributes=False)
            for nodes in cuts:
                held = [place for place in places if nodes.issuperset(place.values())]
                taken = {at for place in held for at in place.values()}
                if len(taken) >= len(result.index.units) and all(
                    any(part == set(place) for place in held) for part in parts
                ):
                    return 0
        return 1 + len(self._failed)
