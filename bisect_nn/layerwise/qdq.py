"""Read the grids out of a model in QDQ form, and take them out of it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, helper

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.constants import constant_stub, constant_value
from bisect_nn.graph.ir.index import Index, label
from bisect_nn.graph.ir.schemas import standard_opset
from bisect_nn.graph.ir.values import Value
from bisect_nn.precision.expectation import QuantizedModel
from bisect_nn.precision.rewrite import CLIP_WITH_INPUTS
from bisect_nn.precision.rounding import Grid
from bisect_nn.precision.tensors import float_type

_INTEGERS = (np.uint8, np.int8, np.uint16, np.int16)


@dataclass(frozen=True)
class Pair:
    """A DequantizeLinear, and the QuantizeLinear before it unless it reads a stored weight."""

    tensor: str
    """What the float model calls the tensor."""
    grid: Grid
    dequantizer: int
    quantizer: int | None
    labels: Sequence[str]


def pairs_in(quantized: QuantizedModel) -> list[Pair]:
    """Those of 8 and 16 bits in the top graph. Each tensor has the name of the DequantizeLinear's output."""
    index = Index(quantized.proto.graph)
    pairs = []
    for at in index.units:
        node = index.nodes[at]
        if node.op_type == "DequantizeLinear" and (grid := _grid(quantized, index, node)):
            source = _behind(index, node.input[0])
            before = None if source in index.constants else index.producer.get(source)
            if source in index.constants or (
                before is not None and index.nodes[before].op_type == "QuantizeLinear"
            ):
                labels = [label(index.nodes[one]) for one in (before, at) if one is not None]
                pairs.append(Pair(node.output[0], grid, at, before, labels))
    return pairs


def matched(quantized: QuantizedModel, model: Candidate) -> list[Pair]:
    """The pairs whose tensors are found in the float model that `quantized` was made from."""
    index = Index(quantized.proto.graph)
    by_name = {node.name: node for node in model.index.nodes if node.name}

    def names_for(pair: Pair) -> Iterator[str]:
        if pair.quantizer is not None:
            yield from (pair.tensor, index.nodes[pair.quantizer].input[0])
            return
        # A quantizer renames a weight, but not the nodes that read it.
        stored = _behind(index, index.nodes[pair.dequantizer].input[0])
        readers = (index.nodes[at] for at in index.consumers.get(pair.tensor, ()))
        twins = ((node, by_name[node.name]) for node in readers if node.name in by_name)
        names = [
            old
            for node, twin in twins
            for new, old in zip(node.input, twin.input, strict=False)
            if new == pair.tensor
        ]
        stub = constant_stub(index, stored)
        for name in (*names, stored.removesuffix("_quantized")):
            if name in model.index.folded and stub and model.reference.shape(name) == stub.shape:
                yield name

    named = (
        (pair, next((n for n in names_for(pair) if float_type(model, n) == np.float32), ""))
        for pair in pairs_in(quantized)
    )
    return [replace(pair, tensor=name) for pair, name in named if name]


def without_pairs(
    model: Candidate, pairs: Collection[Pair], float_model: Candidate | None = None
) -> Candidate | None:
    """The model with these tensors in float. A stored weight is taken from `float_model`.

    An activation keeps its range, because a quantizer drops a Relu or a Clip that the range does the work of.
    """
    index, edit = model.index, Edit(model)
    replacements: dict[int, list[NodeProto]] = {}
    for pair in pairs:
        node = index.nodes[pair.dequantizer]
        if pair.quantizer is None:
            assert float_model is not None
            weight = float_model.reference.values([pair.tensor])[pair.tensor]
            assert isinstance(weight, Value)
            edit.add_constant(node.output[0], weight)
            replacements[pair.dequantizer] = []
        elif (source := index.nodes[pair.quantizer].input[0]) in index.folded:
            replacements[pair.dequantizer] = [helper.make_node("Identity", [source], node.output, node.name)]
        else:
            replacements[pair.dequantizer] = [_clip(edit, source, node, pair.grid)]
    # What only led to the replaced nodes goes with them.
    read = {
        *index.outputs,
        *(name for nodes in replacements.values() for node in nodes for name in node.input),
    }
    for at in reversed(index.units):
        is_idle = index.children(at) and all(child in replacements for child in index.children(at))
        if is_idle and at not in replacements and read.isdisjoint(index.writes[at]):
            replacements[at] = []
    edit.replace_nodes(replacements)
    return edit.finish()


def _clip(edit: Edit, source: str, dequantizer: NodeProto, grid: Grid) -> NodeProto:
    steps, zero = np.iinfo(grid.zero_point.dtype), grid.zero_point.astype(np.float32)
    low, high = ((steps.min - zero) * grid.scale).min(), ((steps.max - zero) * grid.scale).max()
    if standard_opset(edit.proto) < CLIP_WITH_INPUTS:
        return helper.make_node(
            "Clip", [source], dequantizer.output, dequantizer.name, min=float(low), max=float(high)
        )
    ends = (
        edit.add_constant(edit.fresh_name("range"), Value.of(np.array(end, np.float32)))
        for end in (low, high)
    )
    return helper.make_node("Clip", [source, *ends], dequantizer.output, dequantizer.name)


def _grid(quantized: QuantizedModel, index: Index, node: NodeProto) -> Grid | None:
    operands = [
        constant_value(index, _behind(index, name), quantized.weights) for name in node.input[1:] if name
    ]
    values = [np.array(value.array()) for value in operands if value]
    if not values or len(values) < len(operands) or values[0].dtype != np.float32 or values[0].ndim > 1:
        return None
    stored = constant_stub(index, _behind(index, node.input[0]))
    scale, zero_point, *_ = *values, np.zeros(values[0].shape, stored.dtype if stored else np.uint8)
    is_plain = zero_point.dtype in _INTEGERS and not walk.int_attribute(node, "block_size", 0)
    return Grid(scale, zero_point, walk.int_attribute(node, "axis", 1)) if is_plain else None


def _behind(index: Index, name: str) -> str:
    """Exporters put an Identity or a needless Cast before a DequantizeLinear's operands."""
    while name not in index.constants and name in index.producer:
        node = index.nodes[index.producer[name]]
        if node.op_type not in ("Identity", "Cast"):
            break
        name = node.input[0]
    return name
