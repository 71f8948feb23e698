"""Find the places where a reduced model's pattern occurs in a larger one."""

from collections.abc import Hashable, Iterator

from onnx import NodeProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.operands import is_structural
from bisect_nn.graph.ir.values import Value

Place = dict[int, int]
"""Maps node positions in the pattern to node positions in the model."""

# Shrinking rewrites these, so their values say nothing about the original's.
_FOLLOW_SIZES = ("group", "hidden_size", "split")
_MAX_PLACES = 100_000


def occurrences(pattern: Candidate, model: Candidate, sizes: bool = True) -> list[Place]:
    """Every place with the pattern's op types, edges, remaining attributes and outputs that are also read.

    With `sizes`, tensors must also be of the same type and at least as large as the pattern's, which a
    reduction has made as small as the failure allows. That needs a reference run of `model`. A pattern in
    several unconnected parts occurs only if each does, and then each part's places are listed. A match
    is by structure alone: only a run can show that a place fails.
    """
    parts = [
        list(_Matcher(pattern, model.index, part, sized=model if sizes else None).places())
        for part in connected_parts(pattern.index)
    ]
    return [place for part in parts for place in part] if all(parts) else []


def places_in(pattern: Candidate, graph: Index, attributes: bool) -> list[Place]:
    """The places of each part of the pattern in any one graph, such as a body, at any sizes.

    Without `attributes`, only op types and edges must agree.
    """
    matchers = (_Matcher(pattern, graph, part, details=attributes) for part in connected_parts(pattern.index))
    return [place for matcher in matchers for place in matcher.places()]


def form(model: Candidate, place: Place) -> Hashable:
    """All about a place but its names and data. Two places of the same form match in full.

    That is the ops, attributes and wiring, each tensor's real and declared type, which are constants, inputs
    or outputs of the model, and the values of shape operands.
    """
    index, numbers = model.index, dict[str, int]()
    graph = index.graph
    declared = {value.name: value.type for value in (*graph.input, *graph.value_info, *graph.output)}

    def tensor(name: str, with_values: bool) -> Hashable:
        real = model.reference.describe(name)
        if with_values := with_values and name in index.folded:
            real = model.reference.values([name])[name]
        return (
            numbers.setdefault(name, len(numbers)),
            tuple(name in group for group in (index.constants, index.folded, index.inputs, index.outputs)),
            name in index.consumers,
            declared[name].SerializeToString() if name in declared else None,
            (real.dtype.name, real.shape) if isinstance(real, Value) else None,
            real.array().tobytes() if with_values and isinstance(real, Value) else None,
        )

    return tuple(
        (
            node.domain,
            node.op_type,
            tuple(sorted(entry.SerializeToString() for entry in node.attribute)),
            tuple(name and tensor(name, is_structural(node, at)) for at, name in enumerate(node.input)),
            tuple(name and tensor(name, False) for name in node.output),
        )
        for node in (index.nodes[place[at]] for at in sorted(place))
    )


def origin(result: Candidate, original: Candidate) -> Place:
    """Where the result's nodes stood in the original.

    A node lifted out of a subgraph maps to the node that held it.
    """
    back = result.renaming.backwards().tensors
    index = original.index
    owner = {
        name: at for at in index.units for node in walk.nested([index.nodes[at]]) for name in node.output
    }
    names = {at: [back.get(name, name) for name in result.index.writes[at]] for at in result.index.units}
    return {at: owner[name] for at, written in names.items() for name in written if name in owner}


def connected_parts(index: Index) -> Iterator[list[int]]:
    """The connected components, each ordered so that every node after the first is next to an earlier one."""
    seen: set[int] = set()
    for start in index.units:
        if start not in seen:
            part = [start]
            seen.add(start)
            for at in part:
                fresh = [other for other in _neighbours(index, at) if other not in seen]
                seen.update(fresh)
                part += fresh
            yield part


def _neighbours(index: Index, at: int) -> list[int]:
    """Producers, readers, and the other readers of the same data."""
    shared = (
        other for name in index.reads[at] if name not in index.constants for other in index.consumers[name]
    )
    return [
        other for other in dict.fromkeys((*index.parents(at), *index.children(at), *shared)) if other != at
    ]


class _Matcher:
    """`sized` is the model whose main graph is `large`, if types and sizes are to be compared."""

    def __init__(
        self,
        pattern: Candidate,
        large: Index,
        part: list[int],
        sized: Candidate | None = None,
        details: bool = True,
    ) -> None:
        self._pattern, self._large, self._part = pattern, large, part
        self._sized, self._details = sized, details
        self._ops = pattern.renaming.backwards().others

    def places(self) -> Iterator[Place]:
        seen: set[frozenset[int]] = set()
        pending: list[Place] = [{}]
        for _ in range(_MAX_PLACES * len(self._part)):
            if not pending:
                return
            place = pending.pop()
            if len(place) < len(self._part):
                at = self._part[len(place)]
                pending += [{**place, at: there} for there in reversed(self._options(at, place))]
            elif (nodes := frozenset(place.values())) not in seen:
                seen.add(nodes)
                yield place

    def _options(self, at: int, place: Place) -> list[int]:
        small, large = self._pattern.index, self._large
        placed = [other for other in _neighbours(small, at) if other in place]
        near = _neighbours(large, place[placed[0]]) if placed else large.units
        return [
            there
            for there in near
            if there not in place.values()
            and self._alike(at, there)
            and all(self._wired_alike(at, there, other, place[other]) for other in placed)
        ]

    def _wired_alike(self, at: int, there: int, other: int, other_there: int) -> bool:
        small, large = self._pattern.index, self._large
        return all(
            child not in small.children(parent) or its_child in large.children(its_parent)
            for parent, child, its_parent, its_child in (
                (at, other, there, other_there),
                (other, at, other_there, there),
            )
        )

    def _alike(self, at: int, there: int) -> bool:
        small, large = self._pattern.index, self._large
        mine, theirs = small.nodes[at], large.nodes[there]
        if self._ops.get(mine.op_type, mine.op_type) != theirs.op_type:
            return False
        if not self._details:
            return True
        for name, its_name in zip(mine.output, theirs.output, strict=False):
            if name in small.outputs and name in small.consumers and its_name not in large.outputs:
                return False
        return _attributes_agree(mine, theirs) and (
            not self._sized or self._sizes_agree(mine, theirs, self._sized)
        )

    def _sizes_agree(self, mine: NodeProto, theirs: NodeProto, model: Candidate) -> bool:
        for name, its_name in zip(mine.input, theirs.input, strict=False):
            small, large = self._pattern.reference.describe(name), model.reference.describe(its_name)
            if not (isinstance(small, Value) and isinstance(large, Value)):
                continue
            if small.dtype != large.dtype or small.size > large.size:
                return False
        return True


def _attributes_agree(mine: NodeProto, theirs: NodeProto) -> bool:
    if not walk.is_standard(mine):
        return True  # Scrubbing renames a custom op's attributes.
    for entry in mine.attribute:
        other = walk.attribute(theirs, entry.name)
        if other is None:
            return False
        same = (entry.i, entry.f, entry.s, entry.ints) == (other.i, other.f, other.s, other.ints)
        if not same and entry.name not in _FOLLOW_SIZES:
            return False
    return True
