"""Nodes that hold other nodes (If, Loop, Scan, calls of local functions): lifting and hollowing them."""

from collections.abc import Collection

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, helper

from bisect_nn.graph import walk
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit import Edit, retain
from bisect_nn.graph.index import Index
from bisect_nn.graph.types import type_of
from bisect_nn.graph.values import Datum, Value

_PREFIX = "lifted/"


def original_name(name: str) -> str:
    """Of a tensor that may have been lifted out of a body."""
    return name.replace(_PREFIX, "")


def _called(model: ModelProto, node: NodeProto) -> FunctionProto | None:
    key = node.domain, node.op_type, node.overload
    return next((f for f in model.functions if (f.domain, f.name, f.overload) == key), None)


def insides(model: ModelProto, node: NodeProto) -> list[GraphProto]:
    """A node's bodies, or a copy of the function that it calls in the form of a graph."""
    if function := _called(model, node):
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(n) for n in names]
            for names in (function.input, function.output)
        )
        return [helper.make_graph(function.node, function.name, inputs, outputs)]
    return (
        list(walk.bodies(node)) if node.op_type in ("If", "Loop", "Scan") and walk.is_standard(node) else []
    )


class Lift:
    """The model with one body in its wrapper's place: a branch, a call, or a loop's first turn."""

    def __init__(self, candidate: Candidate, at: int, which: int) -> None:
        self._edit = edit = Edit(candidate)
        self._wrapper = wrapper = candidate.index.nodes[at]
        body = GraphProto.FromString(insides(candidate.proto, wrapper)[which].SerializeToString())
        taken = candidate.names()
        self.names = {n: edit.fresh_name(_PREFIX + n) if n in taken else n for n in walk.defined_in(body)}
        """What each of the body's tensors is called once lifted."""
        self.names.update(self._bind_inputs(body))
        walk.rename_tensors(body, self.names)
        if function := _called(candidate.proto, wrapper):
            _bind_attributes(body, wrapper, function)
            known = {entry.domain for entry in edit.proto.opset_import}
            edit.proto.opset_import.extend(
                entry for entry in function.opset_import if entry.domain not in known
            )
        edit.graph.initializer.extend(body.initializer)
        edit.graph.sparse_initializer.extend(body.sparse_initializer)
        if edit.proto.ir_version < 4:
            edit.graph.input.extend(value for value in body.input if value.name in Index(body).initializers)
        edit.replace_nodes({at: list(body.node)})
        self._bind_outputs(body)

    def finish(self) -> Candidate | None:
        # A branch that this sample does not take may well not run on it.
        return self._edit.finish(must_run=self._wrapper.op_type != "If")

    def _bind_inputs(self, body: GraphProto) -> dict[str, str]:
        edit, wrapper = self._edit, self._wrapper
        formal, actual = list(Index(body).inputs), list(wrapper.input)
        if wrapper.op_type == "Loop":
            starts = (np.array(0, np.int64), np.array(True))
            actual[:2] = [edit.add_constant(edit.fresh_name(_PREFIX + "start"), Value.of(a)) for a in starts]
        elif wrapper.op_type == "Scan":
            count = walk.int_attribute(wrapper, "num_scan_inputs", 0)
            axes = entry.ints if (entry := walk.attribute(wrapper, "scan_input_axes")) else [0] * count
            for at, axis in zip(range(len(actual) - count, len(actual)), axes, strict=False):
                whole = _values(edit.source, actual[at])
                first = [Value.of(v.array().take(0, axis)) for v in whole if isinstance(v, Value)]
                actual[at] = edit.add_input(edit.fresh_name(_PREFIX + "slice"), type_of(first[0]), [*first])
        return dict(zip(formal, [*actual, *[""] * len(formal)], strict=False))

    def _bind_outputs(self, body: GraphProto) -> None:
        edit, wrapper = self._edit, self._wrapper
        results = [value.name for value in body.output]
        sources = dict(zip(wrapper.output, results[wrapper.op_type == "Loop" :], strict=False))
        sources.pop("", None)
        edit.rewire(sources)
        index = Index(edit.graph)
        made = [name for name in results if name in index.producer and name not in index.constants]
        wanted = {sources[value.name] for value in edit.graph.output if value.name in sources}
        retain(edit.graph.output, lambda value: value.name not in sources)
        for name in dict.fromkeys(made):
            if name not in index.outputs and (name in wanted or name not in index.consumers):
                edit.add_output(name)
        # What only the wrapper read, such as the condition, would now be dead code.
        for name in walk.reads(wrapper):
            if name in index.producer and not {name} & {*index.consumers, *index.constants, *index.outputs}:
                edit.add_output(name)


def _values(candidate: Candidate, name: str) -> list[Datum]:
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


class Hollow:
    """Cuts inside one body, with the wrapper left around it. Values come from the lifted model."""

    def __init__(self, candidate: Candidate, at: int, which: int) -> None:
        self._candidate, self._at, self._which = candidate, at, which
        self.index = Index(insides(candidate.proto, candidate.index.nodes[at])[which])
        lift = Lift(candidate, at, which)
        self._names, self._lifted = lift.names, lift.finish()

    def keep(self, units: Collection[int]) -> Candidate | None:
        if self._lifted is None:
            return None
        edit, index = Edit(self._candidate), self.index
        wrapper = edit.graph.node[self._at]
        function = _called(edit.proto, wrapper)
        body = insides(edit.proto, wrapper)[self._which]
        read = dict.fromkeys(name for at in sorted(units) for name in index.reads[at])
        gone = {name for at in index.units if at not in units for name in index.writes[at]}
        results = [value.name for value in body.output]
        used = {*read, *results}
        nodes = [
            node
            for at, node in enumerate(index.nodes)
            if at in units or (at in index.constant_nodes and not used.isdisjoint(index.writes[at]))
        ]
        sinks = [
            n for at in sorted(units) for n in index.writes[at] if n in index.consumers and n not in used
        ]
        edges = [name for name in read if name in gone]
        if any(self._lifted.reference.type(self._names[name]) is None for name in (*gone & used, *sinks)):
            return None
        # The wrapper keeps its results, as constants where their producers are gone.
        fixed = [name for name in dict.fromkeys((*results, *edges)) if name in gone]
        fixed = [name for name in fixed if name in results or name in index.folded]
        literals = [self._literal(edit, name, name) for name in fixed]
        if not all(literals):
            return None
        del body.node[:]
        body.node.extend([*filter(None, literals), *nodes])
        retain(body.initializer, lambda tensor: tensor.name in used)
        retain(body.value_info, lambda value: value.name not in gone and value.name in used)
        fed = {name: self._feed(edit, name) for name in edges if name not in fixed}
        if not self._export(edit, wrapper, body, sinks):
            return None
        if function:
            del function.node[:]
            function.node.extend(body.node)
            wrapper.input.extend([""] * (len(function.input) - len(wrapper.input)) + list(fed.values()))
            function.input.extend(fed)
            function.output.extend(sinks)
        else:
            walk.rename_tensors(body, fed)
        return edit.finish()

    def _feed(self, edit: Edit, name: str) -> str:
        assert self._lifted is not None
        declared = self._lifted.reference.type(self._names[name])
        assert declared is not None
        outer = edit.fresh_name(_PREFIX + name)
        return edit.add_input(outer, declared, _values(self._lifted, self._names[name]))

    def _literal(self, edit: Edit, name: str, called: str) -> NodeProto | None:
        assert self._lifted is not None
        value = _values(self._lifted, self._names[name])[0]
        if not isinstance(value, Value):
            return None
        return helper.make_node("Constant", [], [called], value=edit.weights.tensor("", value))

    def _export(self, edit: Edit, wrapper: NodeProto, body: GraphProto, sinks: list[str]) -> bool:
        """Make outputs of the model out of tensors that only the removed nodes read."""
        assert self._lifted is not None
        wrapper.output.extend([""] * (len(body.output) - (wrapper.op_type == "Loop") - len(wrapper.output)))
        for name in sinks:
            declared = self._lifted.reference.type(self._names[name])
            assert declared is not None
            body.output.append(helper.make_value_info(name, declared))
            wrapper.output.append(edit.fresh_name("result"))
            edit.add_output(wrapper.output[-1])
            if wrapper.op_type == "If":
                other = list(walk.bodies(wrapper))[1 - self._which]
                if (literal := self._literal(edit, name, edit.fresh_name("unused"))) is None:
                    return False
                other.node.append(literal)
                other.output.append(helper.make_value_info(literal.output[0], declared))
        return True
