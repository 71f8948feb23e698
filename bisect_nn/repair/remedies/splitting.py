"""Move pre- or post-processing out of the model, into models of their own for the CPU."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import TypeProto, helper

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.control_flow import values_in_samples
from bisect_nn.graph.io.save import shell_of
from bisect_nn.graph.ir.index import Index
from bisect_nn.repair.fixed_tensors import FixedTensors
from bisect_nn.repair.remedy import SPLIT, Case, Remedy
from bisect_nn.repair.selection import positions_of, select
from bisect_nn.repair.step import Step

BEFORE, AFTER = "before", "after"
_COST = "a second model runs on the CPU"
# What holds more of the weights than this is no pre- or post-processing.
_MOST_WEIGHTS = 0.5
# A constant of up to this many values is a threshold, a shape or a list of axes.
_FEW_VALUES = 8


@dataclass(frozen=True)
class Parts:
    """The models to run in turn. Each reads what it needs, by name, from the inputs and the earlier outputs."""

    before: Candidate | None
    main: Candidate
    after: Candidate | None


def split_off(case: Case) -> Iterator[Remedy]:
    if SPLIT not in case.allow or not case.pattern:
        return
    index = case.pattern.small.index
    sizes = {side: len(_reached(case.model.index, case.culprits, side)) for side in (AFTER, BEFORE)}
    ops = ", ".join(dict.fromkeys(index.nodes[at].op_type for at in index.units))
    for side in sorted(sizes, key=sizes.__getitem__):
        step = Step(SPLIT, f"move {ops} and all {side} it to the CPU", [side], cost=_COST)
        yield Remedy([step], index.units, screen=False, prepares=True)


def split_off_open_sizes(model: Candidate) -> Step | None:
    """The step that leaves only static shapes, if some size follows the data."""
    index, fixed = model.index, FixedTensors(model).shapes
    first = [
        at
        for at in index.units
        if fixed.issuperset(index.reads[at]) and not fixed.issuperset(index.writes[at])
    ]
    ops = ", ".join(dict.fromkeys(index.nodes[at].op_type for at in first))
    step = Step(SPLIT, f"move {ops} and all after it to the CPU", [AFTER], select(model, first), cost=_COST)
    return step if first else None


def parts_of(model: Candidate, steps: Sequence[Step]) -> Parts | None:
    """None if the steps find no node, or leave too little for the toolchain."""
    index, sides = model.index, {BEFORE: set[int](), AFTER: set[int]()}
    for step in steps:
        if not (chosen := positions_of(model, step.nodes)):
            return None
        sides[step.how[0]] |= _reached(index, chosen, step.how[0])
    before, after = sides[BEFORE], sides[AFTER] - sides[BEFORE]
    constant = _constant_nodes(index)
    main = set(index.units) - before - after - constant
    if not main or _weights(model, before | after) > _MOST_WEIGHTS * _weights(model, index.units):
        return None
    first, middle, last = (_part(model, nodes - constant, constant) for nodes in (before, main, after))
    is_whole = middle and bool(first) == bool(before - constant) and bool(last) == bool(after - constant)
    return Parts(first, middle, last) if middle and is_whole and (first or last) else None


def _reached(index: Index, start: Iterable[int], side: str) -> set[int]:
    return _closure(start, index.parents if side == BEFORE else index.children)


def _closure(start: Iterable[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    found, pending = set(start), list(start)
    while pending:
        new = set(following(pending.pop())) - found
        found, pending = found | new, [*pending, *new]
    return found


def _constant_nodes(index: Index) -> set[int]:
    """The nodes that compute from constants alone. Each part that needs one gets a copy."""
    names, found = set(index.constants), set(index.constant_nodes)
    for at in index.units:
        is_inner = index.outputs.keys().isdisjoint(index.writes[at])
        if is_inner and names.issuperset(index.reads[at]) and index.folded.issuperset(index.writes[at]):
            names.update(index.writes[at])
            found.add(at)
    return found


def _weights(model: Candidate, nodes: Iterable[int]) -> int:
    """The number of weights that these nodes read. Each node counts as one more."""
    index, nodes = model.index, list(nodes)
    read = {name for at in nodes for name in index.reads[at] if name in index.folded}
    sizes = (getattr(model.reference.describe(name), "size", 0) for name in read)
    return len(nodes) + sum(size for size in sizes if size > _FEW_VALUES)


def _part(model: Candidate, nodes: Collection[int], constant: Collection[int]) -> Candidate | None:
    index = model.index

    def constant_makers(at: int) -> Iterator[int]:
        return (index.producer[name] for name in index.reads[at] if index.producer.get(name) in constant)

    kept = sorted(_closure(nodes, constant_makers))
    read = dict.fromkeys(name for at in kept for name in index.reads[at])
    written = dict.fromkeys(name for at in kept for name in index.writes[at])
    inputs = [name for name in index.inputs if name in read]
    inputs += [name for name in read if name in index.producer and name not in written]
    handed_on = (name for at in sorted(nodes) for name in index.writes[at] if name not in index.outputs)
    outputs = [name for name in index.outputs if name in written]
    outputs += [name for name in handed_on if not set(index.consumers.get(name, ())) <= set(nodes)]
    proto, old = shell_of(model.proto), index.graph
    graph, ends = proto.graph, {**index.outputs, **index.inputs}
    for names, values in ((inputs, graph.input), (outputs, graph.output)):
        for name in names:
            if (kind := ends[name].type if name in ends else _end_type(model, name)) is None:
                return None
            values.append(helper.make_value_info(name, kind))
    graph.node.extend(index.nodes[at] for at in kept)
    graph.input.extend(value for value in old.input if value.name in read and value.name in index.constants)
    graph.initializer.extend(tensor for tensor in old.initializer if tensor.name in read)
    graph.sparse_initializer.extend(one for one in old.sparse_initializer if one.values.name in read)
    graph.value_info.extend(one for one in old.value_info if one.name in written and one.name not in outputs)
    columns = [values_in_samples(model, name) for name in inputs]
    samples = tuple(dict(zip(inputs, row, strict=True)) for row in zip(*columns, strict=True))
    part = replace(model, proto=proto, samples=samples, verbatim=None, cut_from=None, known_references={})
    return part if outputs and inputs else None


def _end_type(model: Candidate, name: str) -> TypeProto | None:
    """A size is stated only if it is the same on every input."""
    if name in FixedTensors(model).shapes:
        return model.reference.type(name)
    return model.dynamic_axes.as_output(name)
