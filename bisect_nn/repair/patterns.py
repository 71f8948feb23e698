"""Find where the pattern of a small failing model stands in the whole one, and which of those places fail."""

from collections.abc import Callable, Sequence

from bisect_nn.failure import Outcome
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir.index import label
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.pattern import Place, form, occurrences, origin, places_in
from bisect_nn.repair.remedy import Pattern
from bisect_nn.repair.selection import kind_at

MOST_NODES = 20
"""A model with more nodes than this is what a search was cut short at, and no pattern to look for."""


def pattern_in(
    model: Candidate, small: Candidate, outcome: Outcome, fails: Callable[[Candidate], bool]
) -> Pattern | None:
    """`fails` runs a part of the model. It is asked about the smallest look-alike, which speaks for the others."""
    source = origin(small, model)
    if not source or len(small.index.units) > MOST_NODES:
        return None
    possible, wanted = possible_places(model, small, source), form(model, source)
    refused = {node.name for node in outcome.refused}
    known = [
        place
        for place in possible
        if form(model, place) == wanted
        or any(label(model.index.nodes[at]) in refused for at in place.values())
    ]
    others = [place for place in possible if place not in known and len(place) == len(source)]
    if outcome.refused or not others:
        return Pattern(small, known, known, possible)
    smallest = cut(model, min(others, key=lambda place: _size(model, place)).values())
    if smallest and fails(smallest):
        return Pattern(small, known, possible, possible)
    as_large = occurrences(small, model)
    return Pattern(
        small, known, [place for place in possible if place in known or place in as_large], possible
    )


def possible_places(
    model: Candidate, small: Candidate, source: Place, more: Sequence[Place] = ()
) -> list[Place]:
    """The source, `more`, and every place that has the source's op types, operand types and wiring."""
    kinds = {at: kind_at(model, there) for at, there in source.items()}
    alike = (
        place
        for place in places_in(small, model.index, attributes=False)
        if all(kind_at(model, there) == kinds.get(at) for at, there in place.items())
    )
    places: dict[frozenset[int], Place] = {}
    for place in (source, *more, *alike):
        places.setdefault(frozenset(place.values()), place)
    return list(places.values())


def _size(model: Candidate, place: Place) -> int:
    read = (model.reference.describe(name) for at in place.values() for name in model.index.reads[at])
    return sum(one.size for one in read if isinstance(one, Value))
