"""Take the reduced model's pattern out of the original, wherever it occurs, and leave all else in."""

from collections.abc import Iterator
from enum import IntEnum

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.control_flow import Lift, taken_branch
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.edit.subgraph_cut import SubgraphCut, paths_below
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.pattern import Place, connected_parts, form, occurrences, origin, places_in


class Reach(IntEnum):
    """Which places count as the pattern's. The fewer are taken out, the more a pass shows."""

    FULL_MATCHES = 0
    """The place that the reduced model came from, and those that match it in full."""
    LOOK_ALIKES = 1
    """Also those with the attributes that the reduced model kept, and sizes no smaller."""
    SAME_OPS = 2
    """All with the same ops and wiring, since shrinking may have changed an attribute or a size."""


class Removal:
    """Breaks the pattern at each place by taking out its last node, or at the widest reach all its nodes."""

    def __init__(self, pattern: Candidate, original: Candidate, reach: Reach) -> None:
        self._pattern, self._original, self._reach = pattern, original, reach
        index, source = pattern.index, origin(pattern, original)
        parts = list(connected_parts(index))
        self._forms = {form(original, {at: source[at] for at in part if at in source}) for part in parts}
        last = [max(part, key=index.units.index) for part in parts]
        self._chosen = set(index.units if reach is Reach.SAME_OPS else last)
        back = pattern.renaming.backwards().tensors
        self._origin = {back.get(name, name) for at in self._chosen for name in index.writes[at]}
        self.count = 0
        """How many nodes have been taken out."""

    def rest(self) -> Candidate | None:
        """The original without the pattern, or None if that is no valid model.

        A cut gives its neighbours new inputs and outputs, which can make new places, so this goes on until none
        is left.
        """
        model: Candidate | None = self._original
        while model:
            if gone := self._blamed(model, model.index):
                model = self._without(model, gone)
            elif inside := next(self._in_bodies(model), None):
                body, gone = inside
                self.count += len(gone)
                model = body.keep(set(body.index.units) - gone)
            else:
                # The bodies of other ops, such as custom ones, cannot be cut.
                nested = (Index(graph) for graph in walk.all_graphs(model.proto))
                return None if any(self._blamed(model, index) for index in nested) else model
        return None

    def _blamed(self, model: Candidate, index: Index) -> set[int]:
        """The nodes to take out of one of the model's graphs."""
        back = model.renaming.backwards().tensors
        own = {at for at in index.units if any(back.get(n, n) in self._origin for n in index.writes[at])}
        return own | {place[at] for place in self._places(model, index) for at in self._chosen if at in place}

    def _places(self, model: Candidate, index: Index) -> list[Place]:
        if self._reach is Reach.SAME_OPS:
            return places_in(self._pattern, index, attributes=False)
        if index is not model.index:  # The reference does not describe the tensors in a body.
            return places_in(self._pattern, index, attributes=True) if self._reach else []
        loose = places_in(self._pattern, index, attributes=False)
        full = [place for place in loose if form(model, place) in self._forms]
        return full + (occurrences(self._pattern, model) if self._reach else [])

    def _without(self, model: Candidate, gone: set[int]) -> Candidate | None:
        for at in sorted(gone):
            if inlined := _inlined(model, at):
                self.count += 1
                return inlined
        self.count += len(gone)
        return cut(model, set(model.index.units) - gone)

    def _in_bodies(self, model: Candidate) -> Iterator[tuple[SubgraphCut, set[int]]]:
        paths = paths_below(model.proto, ())
        for path in paths:
            body = SubgraphCut.at_path(model, path)
            if gone := self._blamed(model, body.index):
                yield body, gone
            paths += paths_below(model.proto, path)


def _inlined(model: Candidate, at: int) -> Candidate | None:
    """If this node is an If, the model with the branch taken in its place. A cut would take the branch too."""
    which = taken_branch(model, at)
    return None if which is None else Lift(model, at, which).finish()
