"""New names for everything that the user named."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorShapeProto, TypeProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.renaming import Renaming
from bisect_nn.graph.ir.types import innermost
from bisect_nn.reduction.scrub.custom_ops import PUBLIC_DOMAINS, OpId, custom_ops, op_id

# Tools read these as "size unknown", and none is the user's. onnx's shape inference makes the `unk__` names.
_UNKNOWN_SIZE = re.compile(r"|\?|-1|None|unk__\d+")
_SYMBOL = re.compile(r"[^\W\d][\w.]*")
_FUNCTIONS = ("floor", "ceiling", "ceil", "Min", "Max", "Mod", "min", "max")


@dataclass(frozen=True)
class Name:
    kind: str
    text: str

    def __str__(self) -> str:
        return f"the {self.kind} name {self.text!r}"


def new_names(candidate: Candidate, typed: bool = False) -> dict[Name, str]:
    """Choose new names. Equal names stay equal, and no new name is an old one, since any old one may be kept.

    With `typed`, a node's name that has its op type in it still ends in that, as a toolchain may look for it.
    """
    model, custom = candidate.proto, custom_ops(candidate)
    named = list(_named(model, custom))
    found = dict(reversed(named))
    order = list(dict.fromkeys(name for name, _ in named if name.text))
    taken, counts, new = {name.text for name in order}, Counter[str](), {}
    for name in order:
        stem = found[name]
        while (text := f"{stem}_{counts[stem]}") in taken and text != name.text:
            counts[stem] += 1
        counts[stem] += 1
        new[name] = text
    for node in walk.all_nodes(model) if typed else ():
        name = Name("node", node.name)
        if node.op_type in node.name and op_id(node) not in custom and not _is_local(model, node):
            new[name] = f"{new[name]}_{node.op_type}"
    return {name: text for name, text in new.items() if text != name.text}


def _named(model: ModelProto, custom: Collection[OpId]) -> Iterator[tuple[Name, str]]:
    """Each name with the stem of its replacement."""
    for graph in walk.all_graphs(model):
        index = Index(graph)
        for name in (*walk.defined_in(graph), *index.outputs, *(value.name for value in graph.value_info)):
            outer = "in" if name in index.inputs else "out" if name in index.outputs else "t"
            yield (
                Name("tensor", name),
                "w" if name in index.constants else outer if graph is model.graph else "t",
            )
        yield Name("graph", graph.name), "graph"
    sizes = dict.fromkeys(dim.dim_param for dim in _dims(model))
    yield from ((Name("dimension", text), "dim") for text in sizes if not _is_formula(text, sizes))
    for opaque in _opaque_types(model):
        yield from ((Name("type", text), "type") for text in (opaque.domain, opaque.name))
    for function in model.functions:
        yield from ((Name("tensor", name), "t") for name in (*function.input, *function.output))
        yield from ((Name("tensor", value.name), "t") for value in function.value_info)
        yield Name("op", function.name), "Op"
        yield Name("op", function.overload), "overload"
        formals = (*function.attribute, *(entry.name for entry in function.attribute_proto))
        yield from ((Name("attribute", name), "attribute") for name in formals)
    for node in walk.all_nodes(model):
        yield Name("node", node.name), "n"
        yield from ((Name("tensor", name), "t") for name in (*node.input, *node.output))
        if op_id(node) in custom:
            yield Name("op", node.op_type), "Op"
            yield from ((Name("attribute", entry.name), "attribute") for entry in node.attribute)
    for owner in (model, *model.functions):
        domains = (entry.domain for entry in owner.opset_import)  # type: ignore[attr-defined]
        yield from ((Name("domain", domain), "custom") for domain in domains if _is_private(domain))


def rename(edit: Edit, new: dict[Name, str], kept: Collection[object]) -> None:
    tables: dict[str, dict[str, str]] = {kind: {} for kind in ("tensor", "node", "graph", "dimension", "op")}
    tables.update(attribute={}, domain={}, type={})
    for name, text in new.items():
        if name not in kept:
            tables[name.kind][name.text] = text

    def to(kind: str, text: str) -> str:
        return tables[kind].get(text, text)

    model, tensors = edit.proto, tables["tensor"]
    custom = custom_ops(edit.source)
    local = {(function.domain, function.name) for function in model.functions}
    walk.rename_tensors(model.graph, tensors)
    for graph in walk.all_graphs(model):
        graph.name = to("graph", graph.name)
    sizes = {dim.dim_param for dim in _dims(model)}
    for dim in _dims(model):
        if _is_formula(dim.dim_param, sizes):
            dim.dim_param = _SYMBOL.sub(lambda symbol: to("dimension", symbol[0]), dim.dim_param)
        else:
            dim.dim_param = to("dimension", dim.dim_param)
    for opaque in _opaque_types(model):
        _replace(opaque, domain=to("type", opaque.domain), name=to("type", opaque.name))
    for function in model.functions:
        for node in function.node:
            walk.rename_in_node(node, tensors)
        for names in (function.input, function.output):
            names[:] = [to("tensor", name) for name in names]
        for value in function.value_info:
            value.name = to("tensor", value.name)
        function.attribute[:] = [to("attribute", name) for name in function.attribute]
        for entry in function.attribute_proto:
            entry.name = to("attribute", entry.name)
        _replace(function, name=to("op", function.name), overload=to("op", function.overload))
        _replace(function, domain=to("domain", function.domain))
    for node in walk.all_nodes(model):
        own = op_id(node) in custom or (node.domain, node.op_type) in local
        for entry in node.attribute:
            _replace(entry, ref_attr_name=to("attribute", entry.ref_attr_name))
            entry.name = to("attribute", entry.name) if own else entry.name
        if own:
            _replace(node, op_type=to("op", node.op_type), overload=to("op", node.overload))
        _replace(node, name=to("node", node.name), domain=to("domain", node.domain))
    for owner in (model, *model.functions):
        for opset in owner.opset_import:  # type: ignore[attr-defined]
            _replace(opset, domain=to("domain", opset.domain))
    others = {
        old: text for kind in tables if kind not in ("tensor", "node") for old, text in tables[kind].items()
    }
    edit.record_renaming(Renaming(tensors, tables["node"], others))


def _replace(message: object, **texts: str) -> None:
    """Set only the fields that change. Setting an absent field to the empty string would make it present."""
    for name, text in texts.items():
        if getattr(message, name) != text:
            setattr(message, name, text)


def _is_private(domain: str) -> bool:
    return bool(domain) and domain not in PUBLIC_DOMAINS


def _is_local(model: ModelProto, node: NodeProto) -> bool:
    return any(function.name == node.op_type for function in model.functions)


def _is_formula(text: str, sizes: Collection[str]) -> bool:
    """Whether a size is spelled in terms of others, as in `past + length`. It must then follow their names."""
    symbols = [symbol for symbol in _SYMBOL.findall(text) if symbol not in _FUNCTIONS]
    arithmetic = re.fullmatch(r"[-+*/%(), \d]+", _SYMBOL.sub("", text))
    return bool(symbols and arithmetic) and all(symbol in sizes for symbol in symbols)


def _dims(model: ModelProto) -> Iterator[TensorShapeProto.Dimension]:
    for declared in _types(model):
        dims = (*declared.tensor_type.shape.dim, *declared.sparse_tensor_type.shape.dim)
        yield from (dim for dim in dims if not _UNKNOWN_SIZE.fullmatch(dim.dim_param))


def _opaque_types(model: ModelProto) -> Iterator[TypeProto.Opaque]:
    return (declared.opaque_type for declared in _types(model) if declared.HasField("opaque_type"))


def _types(model: ModelProto) -> Iterator[TypeProto]:
    """The innermost part of every type that the model declares or has in an attribute."""
    declared: list[TypeProto] = []
    owners: list[GraphProto | FunctionProto] = [*walk.all_graphs(model), *model.functions]
    for owner in owners:
        ends = (*owner.input, *owner.output) if isinstance(owner, GraphProto) else ()
        declared += (value.type for value in (*ends, *owner.value_info))
    attributes = [entry for node in walk.all_nodes(model) for entry in node.attribute]
    for entry in (*attributes, *(entry for f in model.functions for entry in f.attribute_proto)):
        declared += (entry.tp, *entry.type_protos)
    for inner in map(innermost, declared):
        while inner.HasField("map_type"):
            inner = innermost(inner.map_type.value_type)
        yield inner
