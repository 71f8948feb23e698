"""Inline local functions, and Ifs that always take the same branch."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from onnx import GraphProto, ModelProto, inliner

from bisect_nn.graph import limits
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.control_flow import taken_branch
from bisect_nn.graph.ir import walk
from bisect_nn.graph.printing import printable
from bisect_nn.repair.fixed_tensors import FixedTensors, dynamic_inputs, switches
from bisect_nn.repair.patch import Patch, succeeding
from bisect_nn.repair.remedies.declared_shapes import PIN
from bisect_nn.repair.remedies.folding import FOLD
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.step import Edited, Step

_FUNCTIONS = Step("inline", "inline the local functions", ["functions"])
_IFS = Step("inline", "inline the Ifs whose condition is fixed", ["ifs"])
_SWITCHED = Step("inline", "inline the Ifs that shapes and scalar inputs decide", ["ifs", "switches"])


def inline_bodies(case: Case) -> Iterator[Remedy]:
    """No other remedy reaches into a body, so these come first unless the culprit is known to be elsewhere."""
    model = case.model
    nodes = [model.index.nodes[at] for at in case.culprits or model.index.units]
    called = {(function.domain, function.name) for function in model.proto.functions}
    if any((node.domain, node.op_type) in called for node in nodes):
        yield Remedy([_FUNCTIONS], screen=False, prepares=True)
    if any(node.op_type == "If" for node in nodes):
        pins = [PIN] * bool(dynamic_inputs(model))
        for steps in ([_IFS], [_SWITCHED], [*pins, _IFS], [*pins, _SWITCHED]):
            yield Remedy([*steps, FOLD], screen=False, prepares=True)
            yield Remedy(steps, screen=False, prepares=True)


def inline(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    if "functions" in step.how:
        return _without_functions(model)
    held = _deciding_switches(model) if "switches" in step.how else {}
    touched: list[str] = []
    for _ in range(limits.MAX_NESTING):
        if not (edited := _without_ifs(model, held)):
            break
        model, touched = edited.model, [*touched, *edited.touched]
    narrows = ", ".join(f"{printable(name)} must be {value}" for name, value in held.items())
    return Edited(model, touched, narrows=narrows) if touched else None


def _without_functions(model: Candidate) -> Edited | None:
    if not model.proto.functions:
        return None
    try:
        proto = inliner.inline_local_functions(ModelProto.FromString(model.skeleton), convert_version=False)
    except Exception:  # onnx raises several unrelated types.
        return None
    left = {function.name for function in proto.functions}
    gone = [function.name for function in model.proto.functions if function.name not in left]
    inlined = succeeding(model, proto)
    return Edited(inlined, gone) if inlined and gone else None


def _deciding_switches(model: Candidate) -> dict[str, object]:
    """The scalar inputs that reach the condition of an If by other ways than their shapes."""
    found = switches(model)
    nodes = list(walk.nested(model.proto.graph.node))
    makers = {name: node for node in nodes for name in node.output}
    seen, pending = set[str](), [node.input[0] for node in nodes if node.op_type == "If"]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            if (maker := makers.get(name)) and maker.op_type not in ("Shape", "Size"):
                pending += walk.reads(maker)
    return {name: value.array().item() for name, value in found.items() if name in seen}


def _without_ifs(model: Candidate, held: Collection[str]) -> Edited | None:
    """One level: the Ifs in a lifted branch wait for the next round."""
    patch, index, fixed = Patch(model), model.index, FixedTensors(model, held).values
    tensors = Counter(name for graph in walk.all_graphs(model.proto) for name in set(walk.defined_in(graph)))
    nodes = Counter(node.name for node in walk.all_nodes(model.proto))
    for at in index.units:
        node = index.nodes[at]
        if node.op_type == "If" and node.input[0] in fixed and (taken := taken_branch(model, at)) is not None:
            branch = GraphProto.FromString(list(walk.bodies(node))[taken].SerializeToString())
            for inner in branch.node:
                inner.name = (
                    patch.edit.fresh_name(inner.name) if inner.name and nodes[inner.name] > 1 else inner.name
                )
            _lift(patch, at, branch, {name for name in walk.defined_in(branch) if tensors[name] > 1})
    return patch.finish()


def _lift(patch: Patch, at: int, branch: GraphProto, shared: Collection[str]) -> None:
    """`shared` are the branch's names that another graph has too."""
    walk.rename_tensors(branch, {name: patch.edit.fresh_name(name) for name in sorted(shared)})
    made, names = {name for node in branch.node for name in node.output}, dict[str, str]()
    for value, wanted in zip(branch.output, patch.index.nodes[at].output, strict=False):
        if wanted and (value.name not in made or value.name in names):
            branch.node.append(patch.make("Identity", [value.name], wanted))
            names[branch.node[-1].output[0]] = wanted
        elif wanted:
            names[value.name] = wanted
    walk.rename_tensors(branch, names)
    patch.edit.graph.initializer.extend(branch.initializer)
    patch.edit.graph.sparse_initializer.extend(branch.sparse_initializer)
    patch.replace(at, list(branch.node))
