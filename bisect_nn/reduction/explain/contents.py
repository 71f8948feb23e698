"""Keep the graph, and change its names, its values or its element types."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from bisect_nn.bundle.explanation import Topic
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit, set_leaf
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.constants import constant_stub
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.graph.ir.schemas import schema_of
from bisect_nn.graph.ir.synthetic import Fill
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.printing import printable
from bisect_nn.reduction.explain.structure import node_text
from bisect_nn.reduction.explain.variation import Variation
from bisect_nn.reduction.scrub.names import new_names, rename
from bisect_nn.reduction.scrub.values import PrivateTensor, private_data, replace_values

_OTHER_TYPE = {
    "float32": "float16",
    "float16": "float32",
    "float64": "float32",
    "int64": "int32",
    "int32": "int64",
    "int8": "uint8",
    "uint8": "int8",
    "bool": "int32",
}


def names(model: Candidate) -> Iterator[Variation]:
    """Rename everything. If scrubbing has done that already, the model itself is the experiment."""
    new = {name: text for name, text in new_names(model).items() if name.kind in ("node", "tensor")}
    edit = Edit(model)
    rename(edit, new, ())
    yield Variation(
        Topic.NAMES, "every node and tensor renamed", edit.finish() if new else model, removal=True
    )


def values(model: Candidate) -> Iterator[Variation]:
    """Change all the weights, and then all the inputs. Shapes and settings stay as they are."""
    fixed = {*structural_tensors(model.proto), *_settings(model)}
    data = [item for item in private_data(model) if item.attribute or item.name not in fixed]
    for topic, chosen in (
        (Topic.WEIGHTS, [item for item in data if item.holder is not None]),
        (Topic.INPUTS, [item for item in data if item.holder is None]),
    ):
        for fill, other in _refilled(model, chosen):
            text = f"all {topic.value} zero" if fill is Fill.ZEROS else f"other {topic.value}"
            yield Variation(topic, text, other)


def settings(model: Candidate) -> Iterator[Variation]:
    """Change each constant that is a setting of its op, such as a limit, a threshold or an index."""
    roles = _settings(model)
    for item in private_data(model):
        for _, other in _refilled(model, [item] if item.name in roles and not item.attribute else []):
            node, role = roles[item.name]
            text = f"{node_text(node)} with another value in {printable(item.name)}, its {role}"
            yield Variation(Topic.OPERAND, text, other, {item.name})


def _refilled(model: Candidate, data: list[PrivateTensor]) -> Iterator[tuple[Fill, Candidate]]:
    """The model with the first fill that changes these tensors, if one does."""
    for fill in (Fill.SIGNED, Fill.POSITIVE, Fill.ZEROS) if data else ():
        edit = Edit(model)
        replace_values(edit, data, {}, fill)
        if (other := edit.finish()) and other.digest != model.digest:
            yield fill, other
            return


def _settings(model: Candidate) -> dict[str, tuple[NodeProto, str]]:
    """The constants that are no weights, each with a node that reads it and the schema's name for that operand.

    They are the scalars, the wide integers and flags, and those for which the schema allows only one type.
    """
    graphs = [Index(graph) for graph in walk.all_graphs(model.proto)]
    stubs = {name: constant_stub(index, name) for index in graphs for name in index.constants}
    found = {}
    for node in walk.all_nodes(model.proto):
        formals = schema.inputs if (schema := schema_of(model.proto, node)) else []
        for name, formal in zip(node.input, formals, strict=False):
            if (stub := stubs.get(name)) and (
                not stub.shape
                or stub.dtype.name in ("int64", "bool")
                or formal.type_str.startswith("tensor(")
            ):
                found[name] = node, f"operand {formal.name}"
    return found


def dtypes(model: Candidate) -> Iterator[Variation]:
    structural = structural_tensors(model.proto)
    leaves = {
        name: value.dtype.name
        for name in (*model.index.inputs, *sorted(model.index.constants))
        if name not in structural and isinstance(value := model.reference.describe(name), Value)
    }
    for old in dict.fromkeys(leaves.values()):
        if new := _OTHER_TYPE.get(old):
            changed = _retyped(model, [name for name in leaves if leaves[name] == old], old, new)
            yield Variation(Topic.DTYPE, f"{new} in place of {old}", changed)


def _retyped(model: Candidate, leaves: list[str], old: str, new: str) -> Candidate | None:
    edit = Edit(model)
    index = Index(edit.graph)
    for name in leaves:
        set_leaf(edit, index, name, partial(_converted, np.dtype(new)))
    before, after = (helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in (old, new))
    for node in walk.all_nodes(edit.proto):
        if node.op_type == "Cast" and (entry := walk.attribute(node, "to")) and entry.i == before:
            entry.i = after
    return edit.finish()


def _converted(dtype: np.dtype[Any], value: Value) -> Value:
    with np.errstate(all="ignore"):
        return Value.of(np.asarray(value.array()).astype(dtype))
