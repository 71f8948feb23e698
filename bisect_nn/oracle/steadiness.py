"""What the search's own runs show of whether a failure comes every time."""

from collections import defaultdict
from collections.abc import Iterator

from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.pattern import Place, connected_parts, origin, places_in


class Steadiness:
    def __init__(self) -> None:
        self._failed: dict[str, bool] = {}
        """For each model that failed, whether it is a cut."""
        self._passed_cuts: dict[Candidate, dict[frozenset[int], str]] = defaultdict(dict)
        """For each model that was cut, the nodes and the digest of each cut that passed."""
        self._plainest: Candidate | None = None
        """The plainest form of the best model that has passed."""

    def observe(self, candidate: Candidate, verdict: Verdict, best: Candidate) -> None:
        if verdict is Verdict.SAME:
            self._failed[candidate.digest] = bool(candidate.cut_from)
        elif verdict is Verdict.PASSES and candidate.cut_from:
            self._passed_cuts[candidate.cut_from[0]][frozenset(candidate.cut_from[1])] = candidate.digest
        elif verdict is Verdict.PASSES and candidate.node_count == best.node_count:
            self._plainest = min(filter(None, [self._plainest, candidate]), key=lambda one: one.extent)

    def failures(self, result: Candidate, ops_suffice: bool) -> int:
        """The runs that speak for a steady failure, with the original's.

        A failure counts only if a pass in its place would have been suspect. So where more than the ops may matter,
        a change of sizes or values counts for nothing, and once a cut with those ops has passed, a cut counts half.
        """
        if ops_suffice:
            return 1 + len(self._failed)
        return 1 + sum(self._failed.values()) // (2 if any(self._cuts_with(result, ops_suffice=True)) else 1)

    def suspect_pass(self, result: Candidate, ops_suffice: bool) -> Candidate | None:
        """The smallest model that passed, though it seems to have all that the result has."""
        if self._plainest and self._plainest.extent == result.extent:
            return self._plainest
        for source, nodes in sorted(self._cuts_with(result, ops_suffice), key=lambda pair: len(pair[1])):
            if (again := cut(source, nodes)) and again.digest == self._passed_cuts[source][nodes]:
                return again
        return None

    def _cuts_with(self, result: Candidate, ops_suffice: bool) -> Iterator[tuple[Candidate, frozenset[int]]]:
        """The cuts that passed with the result's nodes in them, or if `ops_suffice`, with any that are wired alike."""
        parts = [set(part) for part in connected_parts(result.index)]
        for source, cuts in self._passed_cuts.items():
            places = places_in(result, source.index, attributes=False) if ops_suffice else []
            own = origin(result, source)
            for nodes in cuts:
                held = [place for place in places if nodes.issuperset(place.values())]
                is_enough = len({at for place in held for at in place.values()}) >= len(result.index.units)
                has_alike = is_enough and all(any(part == set(place) for place in held) for part in parts)
                if has_alike or _holds_with_paths(source.index, nodes, own, result.index):
                    yield source, nodes


def _holds_with_paths(source: Index, nodes: frozenset[int], own: Place, result: Index) -> bool:
    """Whether these nodes include the result's own, with a path among them wherever the result has an edge."""
    if len(own) < len(result.units) or not nodes.issuperset(own.values()):
        return False
    for at, there in own.items():
        above, pending = {there}, [there]
        while pending:
            fresh = nodes.intersection(source.parents(pending.pop())) - above
            above |= fresh
            pending += fresh
        if not above.issuperset(own[parent] for parent in result.parents(at)):
            return False
    return True
