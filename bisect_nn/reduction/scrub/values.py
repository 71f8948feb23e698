"""Synthetic values in place of trained weights, captured activations and calibration samples."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import AttributeProto, ModelProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir import constants, walk
from bisect_nn.graph.ir.constants import Holder
from bisect_nn.graph.ir.operands import is_structural, structural_tensors
from bisect_nn.graph.ir.synthetic import Fill, synthetic
from bisect_nn.graph.ir.values import Array, Folded, Value, flatten
from bisect_nn.reduction.scrub.custom_ops import OpId, custom_ops, op_id
from bisect_nn.reduction.scrub.ranges import Range

_MAX_STRUCTURAL = 64
_LISTS_AND_TEXT = (AttributeProto.FLOATS, AttributeProto.STRINGS, AttributeProto.STRING, AttributeProto.INTS)
_STANDARD_DATA = ("pool_strings", "pool_int64s", "weights", "stopwords", "pattern", "delimiter")


@dataclass(frozen=True)
class PrivateTensor:
    """A weight, attribute or input whose values are the user's."""

    holder: int | None
    """Its place among the model's constants, or None for an input."""
    name: str
    size: int
    attribute: str = ""


Kept = Mapping[PrivateTensor, Sequence[int] | None]
"""The flat positions of the real values that stay in each. None keeps all."""


def private_data(candidate: Candidate) -> list[PrivateTensor]:
    """The weights, and then the inputs. Shapes, axes and other small structural operands are not private data."""
    structural = structural_tensors(candidate.proto)
    nodes = walk.all_nodes(candidate.proto)
    direct = {name for node in nodes for at, name in enumerate(node.input) if is_structural(node, at)}

    def is_form(name: str, value: Value) -> bool:
        # A float that only leads to a shape or a branch, such as a bias before a threshold, may be trained.
        leads_to_one = name in direct or (name in structural and value.dtype.kind in "ib")
        return leads_to_one and value.size <= _MAX_STRUCTURAL

    found = []
    for at, (name, attribute, holder) in enumerate(_holders(candidate.proto, custom_ops(candidate))):
        stub = constants.stub(holder)
        if stub.size and (attribute or not is_form(name, stub)):
            found.append(PrivateTensor(at, name, stub.size, attribute))
    for name, datum in candidate.samples[0].items():
        size = sum(value.size for _, value in flatten({name: datum}))
        if size and not (isinstance(datum, Folded) and is_form(name, datum)):
            found.append(PrivateTensor(None, name, size))
    return found


def ranges_of(candidate: Candidate, data: Sequence[PrivateTensor]) -> dict[PrivateTensor, Range | None]:
    holders = [holder for _, _, holder in _holders(candidate.proto, custom_ops(candidate))]

    def arrays(item: PrivateTensor) -> list[Array]:
        if item.holder is not None:
            return [constants.read(holders[item.holder], candidate.workspace.weights)]
        return [v.array() for sample in candidate.samples for _, v in flatten({"": sample[item.name]})]

    return {item: Range.of(arrays(item)) for item in data}


def replace_values(
    edit: Edit,
    data: Sequence[PrivateTensor],
    kept: Kept,
    fill: Fill,
    ranges: Mapping[PrivateTensor, Range | None] | None = None,
) -> None:
    """With `ranges`, each tensor's new values stay in its range."""
    holders = [holder for _, _, holder in _holders(edit.proto, custom_ops(edit.source))]
    for seed, item in enumerate(data):
        positions, within = kept.get(item, ()), ranges.get(item) if ranges else None
        if positions is None:
            continue
        if item.holder is not None:
            holder = holders[item.holder]
            real = Value.of(constants.read(holder, edit.weights)) if positions else constants.stub(holder)
            made_up = _mixed(real, positions, fill, seed, within)
            if isinstance(holder, AttributeProto) and not positions and _are_keys(holder):
                made_up = _distinct(real)
            constants.write(holder, made_up, edit.weights)
            continue
        for number, sample in enumerate(edit.samples):
            datum, own_seed = sample[item.name], seed + 1000 * number
            if isinstance(datum, tuple):
                sample[item.name] = tuple(_mixed(value, positions, fill, own_seed, within) for value in datum)
            elif datum is not None:
                sample[item.name] = _mixed(datum, positions, fill, own_seed, within)


def _mixed(real: Value, positions: Sequence[int], fill: Fill, seed: int, within: Range | None) -> Value:
    made_up = within.fill(real, fill, seed) if within else synthetic(real.dtype, real.shape, fill, seed)
    if inside := [at for at in positions if at < real.size]:
        made_up.array().flat[inside] = np.asarray(real.array()).flat[inside]
    return made_up


def _are_keys(entry: AttributeProto) -> bool:
    return entry.name.startswith(("pool_", "keys_", "cats_", "classlabels_"))


def _distinct(like: Value) -> Value:
    numbers = np.arange(1, like.size + 1).reshape(like.shape)
    return Value.of(numbers.astype(str if like.dtype.kind == "O" else like.dtype))


def _holders(model: ModelProto, custom: Collection[OpId]) -> Iterator[tuple[str, str, Holder]]:
    """The name of the tensor or of the node's first output, the attribute if any, and what holds the data."""
    for graph in walk.all_graphs(model):
        yield from ((tensor.name, "", tensor) for tensor in graph.initializer)
        yield from ((sparse.values.name, "", sparse) for sparse in graph.sparse_initializer)
    for function in model.functions:
        yield from (
            ("", e.name, constants.holder_in(e)) for e in function.attribute_proto if _holds_data(e, None)
        )
    for node in walk.all_nodes(model):
        name = node.output[0] if node.output else ""
        for entry in (entry for entry in node.attribute if not entry.ref_attr_name):
            if walk.is_constant(node):
                yield name, "", constants.holder_in(entry)
            elif _holds_data(entry, None if op_id(node) in custom else op_id(node)[0]):
                yield name, entry.name, constants.holder_in(entry)
            yield from ((name, entry.name, tensor) for tensor in entry.tensors)
            yield from ((name, entry.name, sparse) for sparse in entry.sparse_tensors)


def _holds_data(entry: AttributeProto, domain: str | None) -> bool:
    """Classical ML ops keep their trained values and vocabularies in attributes, and a custom op may keep anything.

    `domain` is that of a public op, and None for a custom one.
    """
    if entry.HasField("t") or entry.HasField("sparse_tensor"):
        return True
    if entry.type not in (*_LISTS_AND_TEXT, AttributeProto.FLOAT, AttributeProto.INT):
        return False
    if domain is None:
        return True
    if domain == "ai.onnx.ml":
        return entry.type != AttributeProto.INT or "int64" in entry.name
    if not domain:
        return entry.name in _STANDARD_DATA
    # The numbers of a runtime's own op, such as a count of heads, are its form.
    return entry.type in _LISTS_AND_TEXT and not (entry.type == AttributeProto.INTS and len(entry.ints) <= 8)
