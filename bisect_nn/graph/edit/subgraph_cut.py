"""Cut nodes inside one subgraph, at any depth, and keep each If, Loop, Scan or call that holds it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorShapeProto, TypeProto, helper

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.control_flow import (
    LIFTED,
    Lift,
    called_function,
    lifted_names,
    subgraphs_of,
    values_in_samples,
)
from bisect_nn.graph.edit.cut import MAX_FOLDED_BYTES
from bisect_nn.graph.edit.declarations import loosen
from bisect_nn.graph.edit.editing import Edit, retain
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.renaming import Renaming
from bisect_nn.graph.ir.values import Datum, Value

Step = tuple[int, int]
"""One of a graph's nodes that hold subgraphs, counted among those alone, and one of its subgraphs."""
Path = tuple[Step, ...]
"""The way from the main graph to a subgraph. A cut inside that subgraph leaves it valid."""


class _Unknown(Exception):
    """A tensor at the cut has no type, or no value that a Constant can hold."""


@dataclass(frozen=True)
class _Sink:
    """A tensor that only removed nodes read, on its way out to become an output of the model."""

    name: str
    declared: TypeProto
    value: Datum


Change = Callable[[Edit, GraphProto], tuple[list[str], list[_Sink]]]
"""Changes a subgraph, and returns the model's new inputs that it reads and its new sinks."""


def holders(model: ModelProto, graph: GraphProto) -> list[int]:
    return [at for at, node in enumerate(graph.node) if subgraphs_of(model, node)]


def paths_below(model: ModelProto, path: Path) -> list[Path]:
    """The subgraphs that lie directly in the graph at `path`."""
    graph = _follow(model, path)[1]
    return [
        (*path, (number, which))
        for number, at in enumerate(holders(model, graph))
        for which in range(len(subgraphs_of(model, graph.node[at])))
    ]


def _follow(model: ModelProto, path: Path) -> tuple[list[NodeProto], GraphProto]:
    """The nodes that hold the graph at `path`, the outermost first, and that graph."""
    parents, graph = [], model.graph
    for number, which in path:
        parents.append(graph.node[holders(model, graph)[number]])
        graph = subgraphs_of(model, parents[-1])[which]
    return parents, graph


class SubgraphCut:
    """Cuts one subgraph.

    A cut edge becomes an input of the whole model, with the value that it has once the subgraph is lifted
    out.
    """

    def __init__(self, candidate: Candidate, at: int, which: int, deeper: Path = ()) -> None:
        """The subgraph is one of those of the main graph's node `at`, or lies `deeper` in that."""
        self._candidate = candidate
        self._path = (holders(candidate.proto, candidate.proto.graph).index(at), which), *deeper
        self._parents, body = _follow(candidate.proto, self._path)
        self.index = Index(body)

    @classmethod
    def at_path(cls, candidate: Candidate, path: Path) -> "SubgraphCut":
        number, which = path[0]
        return cls(candidate, holders(candidate.proto, candidate.proto.graph)[number], which, path[1:])

    def describe(self, name: str) -> Datum:
        try:
            model, there = self._source(name)
        except _Unknown:
            return None
        return model.reference.describe(there)

    def keep(self, units: Collection[int]) -> Candidate | None:
        try:
            # As with a cut, real sizes can make inference reject a branch that is meant for other sizes.
            options = (
                self._changed(lambda edit, body, loose=loose: self._keep(edit, body, sorted(units), loose))  # type: ignore[misc]
                for loose in (False, True)
            )
            return next(filter(None, options), None)
        except _Unknown:
            return None

    def with_branch(self, number: int, which: int) -> Candidate | None:
        """Replace an If inside the subgraph by one of its branches."""
        at = holders(self._candidate.proto, self.index.graph)[number]
        if self.index.nodes[at].op_type != "If":
            return None
        return self._changed(lambda edit, body: _inline(edit, body, at, which))

    def _changed(self, change: Change) -> Candidate | None:
        edit = Edit(self._candidate)
        for sink in self._descend(edit, edit.graph, self._path, change)[1]:
            edit.add_output(sink.name)
        return edit.finish()

    def _descend(
        self, edit: Edit, graph: GraphProto, path: Path, change: Change
    ) -> tuple[list[str], list[_Sink]]:
        if not path:
            return change(edit, graph)
        number, which = path[0]
        parent = graph.node[holders(edit.proto, graph)[number]]
        body = subgraphs_of(edit.proto, parent)[which]
        fed, sinks = self._descend(edit, body, path[1:], change)
        outer = [_export(edit, parent, which, body, sink) for sink in sinks]
        if function := called_function(edit.proto, parent):
            del function.node[:]
            function.node.extend(body.node)
            parent.input.extend([""] * (len(function.input) - len(parent.input)) + fed if fed else [])
            function.input.extend(fed)
            function.output.extend(sink.name for sink in sinks)
        return fed, outer

    def _keep(
        self, edit: Edit, body: GraphProto, units: list[int], loose: bool
    ) -> tuple[list[str], list[_Sink]]:
        index = self.index
        read = dict.fromkeys(name for at in units for name in index.reads[at])
        gone = {name for at in set(index.units) - set(units) for name in index.writes[at]}
        used = {**dict.fromkeys(index.outputs), **read}
        written = {name for at in units for name in index.writes[at]}
        constants = [at for at in index.constant_nodes if any(name in used for name in index.writes[at])]
        sinks = [n for at in units for n in index.writes[at] if n in index.consumers and n not in used]
        # The subgraph keeps its outputs. Those whose producers are gone become constants.
        fixed = [name for name in used if name in gone and (name in index.outputs or self._folds(name))]
        edges = [name for name in read if name in gone and name not in fixed]
        if any(called_function(edit.proto, parent) for parent in self._parents):
            # The name must be new both in the function and in the main graph.
            fed = {name: edit.fresh_name(LIFTED + name) for name in edges}
            edit.record_renaming(Renaming(lifted={new: old for old, new in fed.items()}))
        else:
            fed = lifted_names(edit, edges, [index.graph])

        del body.node[:]
        body.node.extend(_literal(edit, name, self._values(name)[0]) for name in fixed)
        body.node.extend(index.nodes[at] for at in sorted((*units, *constants)))
        retain(body.initializer, lambda tensor: tensor.name in used)
        retain(body.value_info, lambda v: v.name in written or (v.name in used and v.name not in gone))
        retain(body.value_info, lambda value: value.name not in sinks)
        for value in body.output:
            if value.name in fixed and value.name in self._outer:
                value.type.CopyFrom(self._type(value.name, is_input=False))
        walk.rename_tensors(body, fed)
        for name, new in fed.items():
            declared = self._type(name, is_input=True)
            if loose:
                loosen(declared)
            edit.add_input(new, declared, self._values(name))
        return [*fed.values()], [_Sink(n, self._type(n, is_input=False), self._values(n)[0]) for n in sinks]

    def _folds(self, name: str) -> bool:
        value = self.describe(name)
        return name in self.index.folded and isinstance(value, Value) and value.nbytes <= MAX_FOLDED_BYTES

    @cached_property
    def _outer(self) -> dict[str, str]:
        """A branch that the sample does not take has no real results, but those of the If fit it too."""
        parent = self._parents[-1]
        results = zip(self.index.graph.output, parent.output, strict=False) if parent.op_type == "If" else ()
        return {inner.name: outer for inner, outer in results if outer}

    @cached_property
    def _lifted(self) -> list[tuple[Candidate, dict[str, str]]]:
        """The model with none, one, two... of the enclosing subgraphs lifted out, and what was renamed."""
        levels = [(self._candidate, dict[str, str]())]
        for parent, (_, which) in zip(self._parents, self._path, strict=True):
            model, names = levels[-1]
            made = (model.index.producer.get(names.get(name, name)) for name in parent.output if name)
            if (at := next(made, None)) is None or not subgraphs_of(model.proto, model.index.nodes[at]):
                break
            lift = Lift(model, at, which)
            if (lifted := lift.finish()) is None:
                break
            levels.append((lifted, {**lift.names, **{n: lift.names.get(m, m) for n, m in names.items()}}))
        return levels

    def _source(self, name: str) -> tuple[Candidate, str]:
        depth = len(self._path) - (name in self._outer)
        if depth >= len(self._lifted):
            raise _Unknown
        model, names = self._lifted[depth]
        name = self._outer.get(name, name)
        return model, names.get(name, name)

    def _type(self, name: str, is_input: bool) -> TypeProto:
        model, there = self._source(name)
        if (declared := model.end_type(there, is_input)) is None:
            raise _Unknown
        return TypeProto.FromString(declared.SerializeToString())

    def _values(self, name: str) -> list[Datum]:
        return values_in_samples(*self._source(name))


def _literal(edit: Edit, name: str, value: Datum) -> NodeProto:
    if not isinstance(value, Value):
        raise _Unknown
    return helper.make_node("Constant", [], [name], value=edit.weights.tensor("", value))


def _export(edit: Edit, parent: NodeProto, which: int, body: GraphProto, sink: _Sink) -> _Sink:
    """Make a tensor of a subgraph an output of the node that holds it."""
    parent.output.extend([""] * (len(body.output) - (parent.op_type == "Loop") - len(parent.output)))
    body.output.append(helper.make_value_info(sink.name, sink.declared))
    parent.output.append(name := edit.fresh_name("result"))
    if parent.op_type == "If":
        other = list(walk.bodies(parent))[1 - which]
        other.node.append(_literal(edit, edit.fresh_name("unused"), sink.value))
        other.output.append(helper.make_value_info(other.node[-1].output[0], sink.declared))
    if parent.op_type not in ("Loop", "Scan") or not isinstance(sink.value, Value):
        return _Sink(name, sink.declared, sink.value)
    # A loop stacks the tensor of each turn.
    stacked = TypeProto.FromString(sink.declared.SerializeToString())
    stacked.tensor_type.shape.dim.insert(0, TensorShapeProto.Dimension())
    return _Sink(name, stacked, Value.of(np.asarray(sink.value.array())[None]))


def _inline(edit: Edit, body: GraphProto, at: int, which: int) -> tuple[list[str], list[_Sink]]:
    node = NodeProto.FromString(body.node[at].SerializeToString())
    branch = list(walk.bodies(node))[which]
    names = lifted_names(edit, walk.defined_in(branch), walk.bodies(node))
    results = zip(node.output, branch.output, strict=False)
    sources = {outer: names.get(inner.name, inner.name) for outer, inner in results if outer}
    walk.rename_tensors(branch, names)
    nodes = [
        NodeProto.FromString(one.SerializeToString())
        for one in (*body.node[:at], *branch.node, *body.node[at + 1 :])
    ]
    del body.node[:]
    body.node.extend(nodes)
    retain(body.value_info, lambda value: value.name not in sources)
    walk.rename_tensors(body, sources)
    body.initializer.extend(branch.initializer)
    body.sparse_initializer.extend(branch.sparse_initializer)
    body.value_info.extend(branch.value_info)
    return [], []
