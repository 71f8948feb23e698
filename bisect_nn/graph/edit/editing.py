"""Edit a candidate in ways other than a cut. The result is a valid candidate or None."""

import itertools
from collections.abc import Callable, MutableSequence
from dataclasses import replace
from typing import TypeVar

from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.declarations import follow, pin
from bisect_nn.graph.ir import constants, walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.renaming import Renaming
from bisect_nn.graph.ir.types import dims_of, kind_of, type_of
from bisect_nn.graph.ir.values import Datum, Folded, Sample, Value, shapes_of
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.graph.reference.tensors import Reference

Entry = TypeVar("Entry")


def retain(entries: MutableSequence[Entry], wanted: Callable[[Entry], bool]) -> None:
    """Filter a repeated protobuf field in place."""
    for at in reversed(range(len(entries))):
        if not wanted(entries[at]):
            del entries[at]


class Edit:
    """A mutable copy of a candidate. Nodes keep their positions until one is inserted or removed."""

    def __init__(self, source: Candidate, annotate: bool = False) -> None:
        """With `annotate`, `finish` declares the shape of every tensor, even if the source does not."""
        self.source = source
        self.proto = ModelProto.FromString(source.skeleton)
        self.graph = self.proto.graph
        self.samples = [dict(sample) for sample in source.samples]
        self.renaming = source.renaming
        self.annotated = source.annotated or annotate
        self.weights = source.workspace.weights
        self._taken: set[str] | None = None
        self._renamed = Renaming()
        self.weights.keep_for(self)
        self.weights.sweep()

    def fresh_name(self, stem: str) -> str:
        if self._taken is None:
            local = (
                name for f in self.proto.functions for node in walk.nested(f.node) for name in node.output
            )
            self._taken = {*self.source.names(), *local, *(n for f in self.proto.functions for n in f.input)}
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def add_constant(self, name: str, value: Value) -> str:
        self.graph.initializer.append(self.weights.tensor(name, value))
        if self.proto.ir_version < 4:
            self.graph.input.append(helper.make_value_info(name, type_of(value)))
        return name

    def add_input(self, name: str, declared: TypeProto, values: list[Datum]) -> str:
        """Add a graph input. `values` has its value in each sample."""
        self.graph.input.append(helper.make_value_info(name, declared))
        for sample, datum in zip(self.samples, values, strict=True):
            sample[name] = datum
        return name

    def add_output(self, name: str) -> None:
        """Add a graph output, whose type `finish` fills in."""
        self.graph.output.add(name=name)

    def remove_leaf(self, name: str) -> None:
        """Remove an input or a constant, in whatever form it has."""
        self._remove_leaves({name})

    def replace_nodes(self, replacements: dict[int, list[NodeProto]]) -> None:
        """Put any number of nodes in the place of each of these."""
        nodes = [new for at, old in enumerate(self.graph.node) for new in replacements.get(at, [old])]
        copies = [NodeProto.FromString(node.SerializeToString()) for node in nodes]
        del self.graph.node[:]
        self.graph.node.extend(copies)

    def rewire(self, sources: dict[str, str]) -> None:
        """Make the readers of each tensor read another."""
        for node in self.graph.node:
            walk.rename_in_node(node, sources, outputs=False)

    def record_renaming(self, renaming: Renaming) -> None:
        """Call this after renaming things in the model. It renames the samples' inputs and records the mapping."""
        new = renaming.tensors
        self.samples = [
            {new.get(name, name): datum for name, datum in sample.items()} for sample in self.samples
        ]
        self.renaming, self._renamed = self.renaming.then(renaming), self._renamed.then(renaming)

    def finish(self, must_run: bool = True) -> Candidate | None:
        """Drop what the edit left unused, and update the declared types and sizes that it changed.

        Returns None if the result is less valid than the source by onnx.checker. With `must_run`, it also
        returns None if the reference fails on an op type that it could run before, in any shape of sample.
        """
        self._drop_unused()
        index, workspace = Index(self.graph), self.source.workspace
        known = {*index.producer, *index.constants, *index.inputs}
        if not index.units or not index.outputs or len(index.dangling) > len(self.source.index.dangling):
            return None
        tolerate = (
            {self.source.index.nodes[at].op_type for at in self.source.unrunnable()} if must_run else None
        )
        if tolerate:
            tolerate.update(self.renaming.others.get(op, op) for op in list(tolerate))
        samples = tuple({name: sample[name] for name in index.inputs} for sample in self.samples)
        shapes = [shapes_of(sample) for sample in samples]
        try:
            references = {
                at: Reference(self.proto, index, samples[at], workspace, tolerate)
                for at in sorted(set(map(shapes.index, shapes)))
            }
        except EvaluationError:
            return None
        self._declare_types(samples, references, known)
        result = Candidate(
            self.proto, samples, workspace, self.annotated, self.renaming, known_references=references
        )
        return result if result.validity >= self.source.validity else None

    def _drop_unused(self) -> None:
        before, now = self.source.index, Index(self.graph)
        leaves = (*now.constants, *now.inputs)
        idle = {name for name in (*before.constants, *before.inputs) if name not in before.consumers}
        idle -= set(before.outputs)
        idle = {self.renaming.tensors.get(name, name) for name in idle} | idle
        self._remove_leaves({n for n in leaves if n not in now.consumers and n not in now.outputs} - idle)

    def _remove_leaves(self, names: set[str]) -> None:
        if not names:
            return
        graph = self.graph
        retain(graph.input, lambda value: value.name not in names)
        retain(graph.initializer, lambda tensor: tensor.name not in names)
        retain(graph.sparse_initializer, lambda sparse: sparse.values.name not in names)
        retain(graph.node, lambda node: not (walk.is_constant(node) and names.issuperset(node.output)))
        for sample in self.samples:
            for name in names:
                sample.pop(name, None)

    def _declare_types(
        self, samples: tuple[Sample, ...], references: dict[int, Reference], known: set[str]
    ) -> None:
        graph, source = self.graph, self.source
        draft = Candidate(self.proto, samples, source.workspace, self.annotated, known_references=references)
        index, real = draft.index, draft.reference.describe
        old_name = {new: old for old, new in self._renamed.tensors.items()}

        def before(name: str) -> Datum:
            return source.reference.describe(old_name.get(name, name))

        def anew(name: str) -> TypeProto | None:
            return draft.end_type(name, name in index.inputs)

        # A declaration goes with its tensor, or when the edit makes that an input or an output.
        ends = {value.name for value in (*graph.input, *graph.output)}
        old_ends = {value.name for value in (*source.index.graph.input, *source.index.graph.output)}
        gone = set(walk.defined_in(source.index.graph)) - known
        gone.update(name for name in ends if old_name.get(name, name) not in old_ends)
        follow((*graph.input, *graph.value_info, *graph.output), before, real, anew)
        for value in graph.output:
            if not kind_of(value.type) and value.name in gone and (declared := anew(value.name)):
                value.type.CopyFrom(declared)
        retain(graph.value_info, lambda value: value.name not in gone)
        if self.annotated:
            _annotate(index, graph, draft.reference)


def _annotate(index: Index, graph: GraphProto, reference: Reference) -> None:
    """Declare a number for every size of every tensor."""
    listed = {value.name for value in graph.value_info} | set(index.outputs)
    for name in (name for at in index.units for name in index.writes[at] if name not in listed):
        graph.value_info.add(name=name)
    for value in (*graph.input, *graph.output, *graph.value_info):
        if not kind_of(value.type) and (declared := reference.type(value.name)):
            value.type.CopyFrom(declared)
        pin(value, reference.describe(value.name))


def set_leaf(edit: Edit, index: Index, name: str, change: Callable[[Value], Value]) -> None:
    """Change the value of a constant, or of an input in every sample. `index` is of one of the edit's graphs."""
    if (holder := constants.holder_of(index, name)) is not None:
        constants.write(holder, change(Value.of(constants.read(holder, edit.weights))), edit.weights)
        return
    for sample in edit.samples:
        datum = sample[name]
        sample[name] = tuple(map(change, datum)) if isinstance(datum, tuple) else datum and change(datum)
        if isinstance(datum, Folded) and isinstance(new := sample[name], Value):
            sample[name] = Folded.of(new.array())


def frozen(candidate: Candidate, annotate: bool = False) -> Candidate | None:
    """A copy with the real size in place of each symbol. With `annotate`, it declares every tensor's shape.

    A stale size may contradict the real ones. Then there is no such copy, unless `annotate` says that the
    toolchain needs one: it gets every shape written anew.
    """
    for stale_too in (False, True) if annotate else (False,):
        proto = ModelProto.FromString(candidate.skeleton)
        graph, reference = proto.graph, candidate.reference
        if annotate:
            _annotate(candidate.index, graph, reference)
        shaped = (value for value in graph.value_info if dims_of(value.type) is not None)
        for value in (*graph.input, *graph.output, *shaped):
            pin(value, reference.describe(value.name), stale_too)
        shared = {} if candidate.cut_from else candidate.known_references
        annotated = annotate or candidate.annotated
        result = replace(
            candidate, proto=proto, annotated=annotated, cut_from=None, verbatim=None, known_references=shared
        )
        if result.validity >= candidate.validity:
            return with_one_shape(result)
    return None


def with_one_shape(candidate: Candidate) -> Candidate:
    """Drop the calibration samples that a model with static shapes cannot take."""
    samples = tuple(one for one in candidate.samples if shapes_of(one) == shapes_of(candidate.samples[0]))
    if len(samples) == len(candidate.samples):
        return candidate
    return replace(candidate, samples=samples, cut_from=None, known_references={})


def omit_names(names: MutableSequence[str], places: list[int]) -> None:
    """Leave out these inputs or outputs of a node. An empty name already at the end stays: it can be the trigger."""
    trailing = bool(names) and not names[-1]
    for place in places:
        names[place] = ""
    while names and not names[-1] and not trailing:
        del names[-1]
