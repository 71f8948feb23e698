"""What differs between the reduced model and an experiment's, and whether the experiment's topic covers it."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto

from scripts.field.subject import Subject, graphs


class Change(str, Enum):
    SIZE = "size"
    SHAPE_OPERAND = "shape operand"
    INDICES = "indices"
    SIZE_ATTRIBUTE = "size attribute"
    ATTRIBUTE = "attribute"
    OPERAND = "operand"
    OUTPUT = "output"
    DECLARATION = "declared shape"
    DTYPE = "dtype"
    WEIGHTS = "weights"
    INPUTS = "input values"
    NAMES = "names"
    OPSET = "opset"
    OP = "op"
    NODE = "node"
    NEW_NODE = "new node"


_RESIZING = {Change.SIZE, Change.SHAPE_OPERAND, Change.INDICES, Change.SIZE_ATTRIBUTE}
# For each topic, the changes of which its experiment must make one, and those that may have to follow.
_TOPICS: dict[str, tuple[set[Change], set[Change]]] = {
    "size": (_RESIZING - {Change.INDICES}, _RESIZING),
    "attribute": ({Change.ATTRIBUTE, Change.SIZE_ATTRIBUTE}, _RESIZING),
    "operand": ({Change.OPERAND, Change.WEIGHTS, Change.INDICES}, set()),
    "output": ({Change.OUTPUT}, set()),
    "declared shape": ({Change.DECLARATION}, set()),
    "dtype": ({Change.DTYPE}, set()),
    "weights": ({Change.WEIGHTS, Change.INDICES}, set()),
    "input values": ({Change.INPUTS, Change.INDICES}, set()),
    "names": (set(), {Change.NAMES}),
    "opset": ({Change.OPSET}, {Change.ATTRIBUTE, Change.SIZE_ATTRIBUTE, Change.OPERAND}),
    "op": ({Change.OP}, set()),
    "node": ({Change.NODE}, {Change.OUTPUT, Change.OPERAND}),
}

# Where an op's operands start to say something about shapes, and not what is computed on.
_FIRST_SHAPE_OPERAND = {
    **dict.fromkeys("Expand Pad Reshape Resize Slice Split Squeeze Tile TopK Unsqueeze".split(), 1),
    **dict.fromkeys(["ConstantOfShape", "Range"], 0),
}
_SIZE_ATTRIBUTES = {
    "ends",
    "group",
    "hidden_size",
    "kernel_shape",
    "output_shape",
    "shape",
    "split",
    "starts",
}

Difference = tuple[Change, str]


def objections(topic: str, before: Subject, after: Subject) -> list[str]:
    """Why the step from `before` to `after` is not the one change that `topic` names. Empty if it is."""
    if topic not in _TOPICS:
        return [f"the topic {topic!r} is unknown"]
    needed, following = _TOPICS[topic]
    found = list(differences(before, after, by_position=topic == "names"))
    stray = [
        f"also changes {change.value}: {text}" for change, text in found if change not in needed | following
    ]
    missing = needed and not any(change in needed for change, _ in found)
    return stray + [f"changes no {topic}"] * bool(missing)


def differences(before: Subject, after: Subject, by_position: bool = False) -> Iterator[Difference]:
    """Tensors correspond by name, or else by their position."""
    if by_position:
        if _names(before.model) != _names(after.model):
            yield Change.NAMES, "tensors are renamed"
        before, after = _numbered(before), _numbered(after)
    opsets = [{each.domain: each.version for each in one.model.opset_import} for one in (before, after)]
    if changed := [
        domain for domain in opsets[0] if opsets[1].get(domain, opsets[0][domain]) != opsets[0][domain]
    ]:
        yield Change.OPSET, f"of {changed}"
    if before.outputs != after.outputs:
        yield Change.OUTPUT, f"{before.outputs} became {after.outputs}"
    yield from _nodes(before, after)
    yield from _leaves(before, after)
    yield from _declarations(before, after)


def _names(model: ModelProto) -> list[str]:
    """Each tensor's name, in the order in which they are first mentioned."""
    names: list[str] = []
    for graph in graphs(model.graph):
        names += [name for node in graph.node for name in (*node.input, *node.output)]
        names += [each.name for part in (graph.output, graph.input, graph.initializer) for each in part]
    return [name for name in dict.fromkeys(names) if name]


def _numbered(subject: Subject) -> Subject:
    model = ModelProto.FromString(subject.model.SerializeToString())
    new = {name: f"#{at}" for at, name in enumerate(_names(model))}
    for graph in graphs(model.graph):
        for node in graph.node:
            node.name = ""
            for names in (node.input, node.output):
                names[:] = [new.get(name, name) for name in names]
        for part in (graph.input, graph.output, graph.value_info, graph.initializer):
            for each in part:
                each.name = new.get(each.name, each.name)
    return Subject(model, {new.get(name, name): array for name, array in subject.sample.items()})


def _nodes(before: Subject, after: Subject) -> Iterator[Difference]:
    unmatched = list(after.nodes)
    for old in before.nodes:
        new = next((node for node in unmatched if set(node.output) & set(old.output) - {""}), None)
        if new is None:
            yield Change.NODE, f"{old.op_type} is gone"
            continue
        unmatched.remove(new)
        if (old.domain, old.op_type) != (new.domain, new.op_type):
            yield Change.OP, f"{old.op_type} became {new.op_type}"
            continue
        if old.name and new.name and old.name != new.name:
            yield Change.NAMES, f"{old.name} became {new.name}"
        if old.input != new.input:
            yield Change.OPERAND, f"{old.op_type} reads {list(new.input)}, not {list(old.input)}"
        if old.output != new.output:
            yield Change.OUTPUT, f"{old.op_type} writes {list(new.output)}, not {list(old.output)}"
        yield from _attributes(old, new)
    yield from ((Change.NEW_NODE, node.op_type) for node in unmatched)


def _attributes(old: NodeProto, new: NodeProto) -> Iterator[Difference]:
    was, now = ({each.name: each for each in node.attribute if not each.HasField("g")} for node in (old, new))
    for name in sorted({*was, *now}):
        if was.get(name) != now.get(name):
            yield _attribute_change(name, was.get(name), now.get(name)), f"{name} of {old.op_type}"


def _attribute_change(name: str, old: AttributeProto | None, new: AttributeProto | None) -> Change:
    if old and new and (name in ("to", "dtype") or old.t.data_type != new.t.data_type):
        return Change.DTYPE
    return Change.SIZE_ATTRIBUTE if name in _SIZE_ATTRIBUTES else Change.ATTRIBUTE


def _leaves(before: Subject, after: Subject) -> Iterator[Difference]:
    for name in sorted(before.leaves.keys() & after.leaves.keys()):
        old, new = before.leaves[name], after.leaves[name]
        if (name in before.constants) != (name in after.constants):
            yield Change.OPERAND, f"{name} is a constant in only one of them"
        if old.dtype != new.dtype:
            yield Change.DTYPE, f"{name} is {new.dtype}, not {old.dtype}"
        if old.shape != new.shape:
            yield Change.SIZE, f"{name} is {new.shape}, not {old.shape}"
        elif not _equal(old, new):
            yield _value_change(before, name), f"the values of {name}"


def _equal(old: Any, new: Any) -> bool:
    """Whether these are the old values, as nearly as the new type can hold them."""
    with np.errstate(all="ignore"):
        return bool(np.array_equal(old.astype(new.dtype), new, equal_nan=new.dtype.kind == "f"))


def _value_change(subject: Subject, name: str) -> Change:
    uses = [
        (node.op_type, at) for node in subject.nodes for at, each in enumerate(node.input) if each == name
    ]
    for op, at in uses:
        if at >= _FIRST_SHAPE_OPERAND.get(op, 1 if op.startswith("Reduce") else at + 1) and (op, at) != (
            "Pad",
            2,
        ):
            return Change.SHAPE_OPERAND
        if op.startswith(("Gather", "Scatter")) and at == 1:
            return Change.INDICES
    return Change.WEIGHTS if name in subject.constants else Change.INPUTS


def _declarations(before: Subject, after: Subject) -> Iterator[Difference]:
    for name in sorted(before.tensors & after.tensors):
        if not _declared_alike(before, after, name):
            old, new = (one.declared.get(name, "undeclared") for one in (before, after))
            yield (
                Change.DECLARATION,
                f"{name} was {old} and is {new}, really {after.actual.get(name, 'unknown')}",
            )


def _declared_alike(before: Subject, after: Subject, name: str) -> bool:
    """A true number may follow the tensor's size. Every other kind of size must stay what it was."""
    old, new = before.declared.get(name), after.declared.get(name)
    roles = [(name in one.leaves, name in one.outputs) for one in (before, after)]
    if old is None or new is None:
        # An input or output has to be declared, and an inner tensor need not be.
        return old == new or roles[0] != roles[1]
    was, now = before.forms(name), after.forms(name)
    if old == new:
        return "stale" in was or "stale" not in now
    if name in after.leaves and name not in before.leaves:
        # A new input must fit its values, and need keep only the symbols that came from the inputs.
        symbols = {
            dim for each in before.sample for dim in before.declared.get(each, ()) if isinstance(dim, str)
        }
        return all(dim not in symbols or isinstance(other, str) for dim, other in zip(old, new, strict=False))
    if len(old) != len(new):
        return {*was} - {"static"} == {*now} - {"static"}
    return was == now and all(a == b for a, b, form in zip(old, new, was, strict=True) if form == "stale")
