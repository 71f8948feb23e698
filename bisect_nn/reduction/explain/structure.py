"""Take away one node, output, operand or attribute at a time."""

from collections.abc import Iterator

from onnx import AttributeProto, NodeProto

from bisect_nn.bundle.explanation import Topic
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.edit.editing import Edit, retain, set_leaf
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index, label
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.printing import attribute_text, printable
from bisect_nn.graph.resize.propagate import Resize
from bisect_nn.reduction.explain.differences import attribute_key, node_key
from bisect_nn.reduction.explain.variation import Variation
from bisect_nn.reduction.passes.attributes import Attribute, optional_attributes, without_attributes
from bisect_nn.reduction.passes.optional_inputs import optional_operands, without_operands
from bisect_nn.reduction.passes.outputs import without_outputs


def node_text(node: NodeProto) -> str:
    return f"{printable(node.op_type)} {printable(label(node))}"


def parts_of(node: NodeProto) -> set[str]:
    """The subjects of all differences that taking a node away can make: it, its bodies and its tensors."""
    parts: set[str] = set()
    for one in walk.nested([node]):
        parts |= {node_key(one), *one.input, *one.output, *walk.reads(one)}
        parts |= {attribute_key(one, entry.name) for entry in one.attribute}
        parts |= {name for body in walk.bodies(one) for name in walk.defined_in(body)}
    return parts


def nodes(model: Candidate) -> Iterator[Variation]:
    units = model.index.units
    for at in units:
        node, rest = model.index.nodes[at], cut(model, [other for other in units if other != at])
        # A shape that the node computed becomes a constant operand of its readers.
        about = {*parts_of(node), *(node_key(model.index.nodes[child]) for child in model.index.children(at))}
        yield Variation(Topic.NODE, f"without {node_text(node)}", rest, about, removal=True)


def outputs(model: Candidate) -> Iterator[Variation]:
    for name in model.index.outputs:
        read = ", which is also read inside" if name in model.index.consumers else ""
        text = f"without the output {printable(name)}{read}"
        maker = model.index.producer.get(name)
        about = {name} if maker is None else parts_of(model.index.nodes[maker])
        yield Variation(Topic.OUTPUT, text, without_outputs(model, {name}), about, removal=True)


def operands(model: Candidate) -> Iterator[Variation]:
    index = model.index
    for at, place in optional_operands(model):
        node = index.nodes[at]
        text = f"{node_text(node)} without its input {printable(node.input[place])}"
        about = {node_key(node), node.input[place]}
        yield Variation(Topic.OPERAND, text, without_operands(model, {(at, place)}), about, removal=True)
    for at in index.units:
        if index.nodes[at].input[-1:] == [""]:
            edit = Edit(model)
            names = edit.graph.node[at].input
            while names and not names[-1]:
                del names[-1]
            text = f"{node_text(index.nodes[at])} without the empty name that ends its inputs"
            yield Variation(Topic.OPERAND, text, edit.finish(), {node_key(index.nodes[at])}, removal=True)


def attributes(model: Candidate) -> Iterator[Variation]:
    """Reset each attribute to its default. One that has no usable default gets a neighbouring value."""
    optional = optional_attributes(model)
    for at, node in enumerate(walk.all_nodes(model.proto)):
        for entry in () if walk.is_constant(node) else node.attribute:
            setting = f"{printable(entry.name)}={attribute_text(entry)}"
            key, about = (at, entry.name), {attribute_key(node, entry.name)}
            if key in optional and (dropped := _without(model, key)):
                text = f"{node_text(node)} without {setting}"
                if operand := _transposed_leaf(model, node, entry.name):
                    text, about = f"{text}, and {printable(operand)} transposed", {*about, operand}
                yield Variation(Topic.ATTRIBUTE, text, dropped, about, removal=True)
                continue
            for other in _neighbours(entry):
                if changed := _with_attribute(model, at, other):
                    text = f"{node_text(node)} with {attribute_text(other)} in place of {setting}"
                    yield Variation(Topic.ATTRIBUTE, text, changed, about)
                    break


def _without(model: Candidate, key: Attribute) -> Candidate | None:
    """Drop one attribute.

    A Gemm that no longer transposes an operand gets it transposed, and so computes the same.
    """
    edit = Edit(model)
    node = list(walk.all_nodes(edit.proto))[key[0]]
    if name := _transposed_leaf(model, node, key[1]):
        set_leaf(edit, Index(edit.graph), name, lambda value: Value.of(value.array().T.copy()))
        retain(node.attribute, lambda entry: entry.name != key[1])
        return edit.finish()
    return without_attributes(model, {key})


def _transposed_leaf(model: Candidate, node: NodeProto, attribute: str) -> str | None:
    """The input or constant that this attribute of a Gemm transposes."""
    slot = {"transA": 0, "transB": 1}.get(attribute) if node.op_type == "Gemm" else None
    if slot is None or not walk.int_attribute(node, attribute, 0):
        return None
    name: str = node.input[slot]
    return name if name in model.index.constants or name in model.index.inputs else None


def _neighbours(entry: AttributeProto) -> Iterator[AttributeProto]:
    if entry.ref_attr_name or entry.name == "to":  # `to` is a type, which has experiments of its own.
        return
    # A value of 1 is often a flag, for which 2 would mean the same.
    for step in (-1,) if entry.i == 1 else (-1, 1):
        if entry.type == AttributeProto.INT:
            yield AttributeProto(name=entry.name, type=entry.type, i=entry.i + step)
        elif entry.type == AttributeProto.INTS and entry.ints:
            yield AttributeProto(name=entry.name, type=entry.type, ints=[n + step for n in entry.ints])


def _with_attribute(model: Candidate, at: int, new: AttributeProto) -> Candidate | None:
    edit = Edit(model)
    entry = walk.attribute(list(walk.all_nodes(edit.proto))[at], new.name)
    assert entry is not None
    entry.CopyFrom(new)
    resize = Resize(model, {}, edit=edit)
    # Resizing sets some attributes back to what the weights imply.
    return resize.edit().finish() if resize.fits and entry == new else None
