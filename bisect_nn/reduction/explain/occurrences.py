"""Where the reduced model's pattern stands in the original."""

from collections.abc import Hashable, Iterator, Sequence

from bisect_nn.bundle.repro import Site
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.pattern import Place, connected_parts, form, occurrences, origin, places_in
from bisect_nn.graph.resize.propagate import FreeDim
from bisect_nn.reduction.explain.experiments import Experiments

# A result with more nodes than this was cut short by the budget, and is no pattern to look for.
_MAX_PATTERN = 20
_MAX_RUNS = 3


def find_sites(
    model: Candidate,
    original: Candidate,
    *,
    form_suffices: bool,
    capped: Sequence[FreeDim] = (),
    experiments: Experiments | None = None,
    look_alikes_pass: bool = False,
) -> list[Site]:
    """Find the places. The one that the model came from is first, and with `experiments` a few are run alone.

    `form_suffices` is False if the failure needs certain values or names, which a match says nothing of.
    """
    source = origin(model, original)
    sites = [Site(source, Verdict.SAME)] if source else []
    if len(model.index.units) > _MAX_PATTERN:
        return sites
    # One part of a pattern in several parts is no place of that pattern.
    whole = len(list(connected_parts(model.index))) == 1
    failing: set[Hashable] = {form(original, source)}
    passing: set[Hashable] = set()
    runs = _MAX_RUNS if whole and not look_alikes_pass else 0
    for place in _places(model, original, source, capped):
        its_form, verdict = form(original, place), None
        full = whole and form_suffices and its_form in failing
        if experiments and runs and not full and not (form_suffices and its_form in passing):
            runs -= 1
            verdict = experiments.run_unrecorded(cut(original, place.values()))
            (failing if verdict is Verdict.SAME else passing).add(its_form)
        sites.append(Site(place, verdict, full, listed=full or (whole and not look_alikes_pass)))
    return sites


def _places(model: Candidate, original: Candidate, source: Place, capped: Sequence[FreeDim]) -> list[Place]:
    """The look-alikes, and the places that match the source in full even if shrinking has changed it."""
    alike = occurrences(model, original)
    for dim in capped:
        size = (model.reference.shape(dim[0]) or ())[dim[1] : dim[1] + 1]
        # Filter by this size only if the place that is known to fail has it too.
        if set(_sizes_at(model, original, source, dim)) == {size}:
            alike = [p for p in alike if set(_sizes_at(model, original, p, dim)) <= {size}]
    wanted = form(original, source)
    full = [p for p in places_in(model, original.index, attributes=False) if form(original, p) == wanted]
    distinct = {frozenset(place.values()): place for place in (*alike, *full)}
    return [place for nodes, place in distinct.items() if not nodes <= set(source.values())]


def _sizes_at(model: Candidate, original: Candidate, place: Place, dim: FreeDim) -> Iterator[tuple[int, ...]]:
    name, axis = dim
    for at, there in place.items():
        for mine, theirs in zip(model.index.nodes[at].input, original.index.nodes[there].input, strict=False):
            if mine == name:
                yield (original.reference.shape(theirs) or ())[axis : axis + 1]
