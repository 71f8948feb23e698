"""Nodes that hold a subgraph (If, Loop, Scan and calls of local functions), and how to lift the subgraph out."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, helper

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit, retain
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.renaming import Renaming
from bisect_nn.graph.ir.types import type_of
from bisect_nn.graph.ir.values import Datum, Value

LIFTED = "lifted/"


def called_function(model: ModelProto, node: NodeProto) -> FunctionProto | None:
    key = node.domain, node.op_type, node.overload
    return next((f for f in model.functions if (f.domain, f.name, f.overload) == key), None)


def subgraphs_of(model: ModelProto, node: NodeProto) -> list[GraphProto]:
    """A node's bodies, or a copy of the function that it calls in the form of a graph."""
    if function := called_function(model, node):
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(n) for n in names]
            for names in (function.input, function.output)
        )
        return [helper.make_graph(function.node, function.name, inputs, outputs)]
    return (
        list(walk.bodies(node)) if node.op_type in ("If", "Loop", "Scan") and walk.is_standard(node) else []
    )


def lifted_names(edit: Edit, names: Iterable[str], leaving: Iterable[GraphProto]) -> dict[str, str]:
    """What to call tensors that move out of the subgraphs in `leaving`. A name stays unless another graph has it."""
    uses = Counter(name for graph in walk.all_graphs(edit.proto) for name in set(walk.defined_in(graph)))
    uses.subtract(name for graph in leaving for name in set(walk.defined_in(graph)))
    new = {name: edit.fresh_name(LIFTED + name) if uses[name] > 0 else name for name in names}
    edit.record_renaming(Renaming(lifted={now: was for was, now in new.items() if now != was}))
    return new


def taken_branch(candidate: Candidate, at: int) -> int | None:
    """Which body of this node the first sample runs, if it is an If."""
    node = candidate.index.nodes[at]
    if node.op_type != "If" or not walk.is_standard(node) or not node.input:
        return None
    condition = candidate.reference.values(node.input[:1])[node.input[0]]
    if not isinstance(condition, Value) or condition.size != 1:
        return None
    wanted = "then_branch" if condition.array().item() else "else_branch"
    names = [entry.name for entry in node.attribute if entry.HasField("g")]
    return names.index(wanted) if wanted in names else None


class Lift:
    """Replaces a control-flow node by a branch, the function that it calls, or a loop's first iteration.

    With `as_declared`, an output of the model keeps its declared type, which a branch that is not taken may not fit.
    """

    def __init__(self, candidate: Candidate, at: int, which: int, as_declared: bool = True) -> None:
        self._edit = edit = Edit(candidate)
        self._has_a_turn = True
        self._parent = parent = candidate.index.nodes[at]
        body = GraphProto.FromString(subgraphs_of(candidate.proto, parent)[which].SerializeToString())
        formal = Index(body).inputs
        own = [name for name in walk.defined_in(body) if name not in formal]
        self.names = lifted_names(edit, own, walk.bodies(parent))
        """What each of the body's tensors is called once lifted."""
        self.names.update(self._bind_inputs(body))
        walk.rename_tensors(body, self.names)
        if function := called_function(candidate.proto, parent):
            _bind_attributes(body, parent, function)
            known = {entry.domain for entry in edit.proto.opset_import}
            edit.proto.opset_import.extend(
                entry for entry in function.opset_import if entry.domain not in known
            )
        edit.graph.initializer.extend(body.initializer)
        edit.graph.sparse_initializer.extend(body.sparse_initializer)
        if edit.proto.ir_version < 4:
            edit.graph.input.extend(value for value in body.input if value.name in Index(body).initializers)
        made = {name for node in body.node for name in node.output}
        edit.graph.value_info.extend(value for value in body.value_info if value.name in made)
        edit.replace_nodes({at: list(body.node)})
        self._bind_outputs(body, as_declared and parent.op_type not in ("Loop", "Scan"))
        self._drop_unread()

    def finish(self) -> Candidate | None:
        # A branch that this sample does not take may well not run on it.
        return self._edit.finish(must_run=self._parent.op_type != "If") if self._has_a_turn else None

    def _bind_inputs(self, body: GraphProto) -> dict[str, str]:
        edit, parent = self._edit, self._parent
        formal, actual = list(Index(body).inputs), list(parent.input)
        if parent.op_type == "Loop":
            starts = (np.array(0, np.int64), np.array(True))
            actual[:2] = [edit.add_constant(edit.fresh_name(LIFTED + "start"), Value.of(a)) for a in starts]
        elif parent.op_type == "Scan":
            count = walk.int_attribute(parent, "num_scan_inputs", 0)
            axes = entry.ints if (entry := walk.attribute(parent, "scan_input_axes")) else [0] * count
            for at, axis in zip(range(len(actual) - count, len(actual)), axes, strict=False):
                whole = values_in_samples(edit.source, actual[at])
                first = [Value.of(v.array().take(0, axis)) for v in whole if isinstance(v, Value) and v.size]
                if len(first) < len(whole):
                    self._has_a_turn = False
                    continue
                actual[at] = edit.add_input(edit.fresh_name(LIFTED + "slice"), type_of(first[0]), [*first])
        return dict(zip(formal, [*actual, *[""] * len(formal)], strict=False))

    def _bind_outputs(self, body: GraphProto, as_declared: bool) -> None:
        edit, parent = self._edit, self._parent
        results = [value.name for value in body.output]
        sources = dict(zip(parent.output, results[parent.op_type == "Loop" :], strict=False))
        sources.pop("", None)
        edit.rewire(sources)
        index = Index(edit.graph)
        made = [name for name in results if name in index.producer and name not in index.constants]
        wanted = {sources[value.name]: value.type for value in edit.graph.output if value.name in sources}
        retain(edit.graph.output, lambda value: value.name not in sources)
        for name in dict.fromkeys(made):
            if name in index.outputs:
                continue
            if name in wanted and as_declared:
                edit.graph.output.append(helper.make_value_info(name, wanted[name]))
            elif name in wanted or name not in index.consumers:
                edit.add_output(name)

    def _drop_unread(self) -> None:
        """Remove the nodes that worked only for what is gone, such as those that computed the condition."""
        index, were_read = Index(self._edit.graph), self._edit.source.index.consumers
        dead: set[int] = set()
        for at in reversed(index.units):
            names = index.writes[at]
            needed = any(name in index.outputs for name in names) or not dead.issuperset(index.children(at))
            if not needed and any(name in were_read for name in names):
                dead.add(at)
        self._edit.replace_nodes({at: [] for at in dead})


def values_in_samples(candidate: Candidate, name: str) -> list[Datum]:
    return [candidate.reference_for(at).values([name])[name] for at in range(len(candidate.samples))]


def _bind_attributes(body: GraphProto, call: NodeProto, function: FunctionProto) -> None:
    given = {entry.name: entry for entry in (*function.attribute_proto, *call.attribute)}
    for node in walk.nested(body.node):
        retain(node.attribute, lambda entry: not entry.ref_attr_name or entry.ref_attr_name in given)
        for entry in node.attribute:
            if entry.ref_attr_name:
                name = entry.name
                entry.CopyFrom(given[entry.ref_attr_name])
                entry.name = name
