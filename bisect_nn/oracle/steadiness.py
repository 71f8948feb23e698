"""What the search's own runs show of whether a failure comes every time."""

from collections import defaultdict

from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.pattern import connected_parts, origin, places_in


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

    def failures(self, result: Candidate, ops_suffice: bool) -> int:
        """The runs that speak for a steady failure, with the original's. There are none if one speaks against it.

        That is a cut which passed with the result's nodes in it, or if `ops_suffice`, with any that are wired alike.
        """
        parts = [set(part) for part in connected_parts(result.index)]
        for source, cuts in self._passed.items():
            places = places_in(result, source.index, attributes=False) if ops_suffice else []
            own = origin(result, source)
            for nodes in cuts:
                held = [place for place in places if nodes.issuperset(place.values())]
                is_enough = len({at for place in held for at in place.values()}) >= len(result.index.units)
                has_alike = is_enough and all(any(part == set(place) for place in held) for part in parts)
                if has_alike or (own and nodes.issuperset(own.values())):
                    return 0
        return 1 + len(self._failed)
