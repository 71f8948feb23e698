"""Which tensors have the same shape, or the same value, on every input that the model accepts."""

from collections.abc import Collection

from onnx import ModelProto, NodeProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.control_flow import subgraphs_of
from bisect_nn.graph.ir.index import RANDOM_OPS
from bisect_nn.graph.ir.operands import SIZE_FOLLOWS_DATA, is_structural
from bisect_nn.graph.ir.types import kind_of, static_shape
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.reference.tensors import is_random


class FixedTensors:
    """What one sample shows of these tensors holds for all. `held` are inputs that are taken to keep their value."""

    def __init__(self, model: Candidate, held: Collection[str] = ()) -> None:
        index, unrunnable = model.index, model.unrunnable()
        self.values = {*index.constants, *held}
        self.shapes = self.values | (index.inputs.keys() - dynamic_inputs(model))
        for at in index.units:
            node, reads = index.nodes[at], index.reads[at]
            if at in unrunnable:
                continue
            ops = _ops_in(model.proto, node)
            measures = node.op_type in ("Shape", "Size") and self.shapes.issuperset(reads)
            if measures or (self.values.issuperset(reads) and not is_random(node) and not ops & RANDOM_OPS):
                self.values.update(index.writes[at])
                self.shapes.update(index.writes[at])
                continue
            sizes = (name for slot, name in enumerate(node.input) if name and is_structural(node, slot))
            if (
                self.shapes.issuperset(reads)
                and self.values.issuperset(sizes)
                and ops.isdisjoint(SIZE_FOLLOWS_DATA)
            ):
                self.shapes.update(index.writes[at])


def dynamic_inputs(model: Candidate) -> list[str]:
    return [
        name
        for name, value in model.index.inputs.items()
        if kind_of(value.type) != "tensor" or static_shape(value.type) is None
    ]


def switches(model: Candidate) -> dict[str, Value]:
    """The inputs that are a single integer or boolean, such as a sample rate, with the sample's values."""
    return {
        name: value
        for name, value in model.samples[0].items()
        if isinstance(value, Value) and value.size == 1 and value.dtype.kind in "biu"
    }


def _ops_in(model: ModelProto, node: NodeProto) -> set[str]:
    """The node's op type, and those in its bodies or its function."""
    inner = (one for graph in subgraphs_of(model, node) for one in graph.node)
    return {node.op_type}.union(*(_ops_in(model, one) for one in inner))
