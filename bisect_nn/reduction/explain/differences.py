"""How two models really differ, read from the models alone and not from the edit that made one of them."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from onnx import AttributeProto, GraphProto, NodeProto, ValueInfoProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import constants, walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.graph.ir.types import dtype_of, innermost
from bisect_nn.graph.ir.values import Value, flatten

_SIZE_ATTRIBUTES = ("group", "hidden_size", "split", "kernel_shape")


class Aspect(Enum):
    OPSET = auto()
    OP = auto()
    """A node's op, or whether the node is there at all."""
    WIRING = auto()
    ATTRIBUTE = auto()
    SIZE_ATTRIBUTE = auto()
    """An attribute that must agree with the sizes of the node's operands."""
    TYPE_ATTRIBUTE = auto()
    SHAPE_OPERAND = auto()
    """The values of the constants that give a node its shapes, axes or pads."""
    OUTPUT = auto()
    LEAF = auto()
    """Whether a tensor is an input, a constant or neither. The next four are about such tensors."""
    DTYPE = auto()
    SHAPE = auto()
    VALUES = auto()
    INDICES = auto()
    """The values of a tensor of wide integers."""
    DECLARED = auto()
    """Whether a tensor is declared at all."""
    DECLARATION = auto()
    """How a tensor's declaration departs from its real type and shape."""


@dataclass(frozen=True)
class Difference:
    aspect: Aspect
    subject: str
    """A tensor's name. A node goes by its name or first output, and an attribute by `attribute_key`."""


# These are compared only if the aspect on the right is the same on both sides.
_DEPENDS_ON = {
    Aspect.WIRING: [Aspect.OP],
    Aspect.SHAPE_OPERAND: [Aspect.OP],
    Aspect.DTYPE: [Aspect.LEAF],
    Aspect.SHAPE: [Aspect.LEAF],
    Aspect.VALUES: [Aspect.LEAF, Aspect.DTYPE, Aspect.SHAPE],
    Aspect.INDICES: [Aspect.LEAF, Aspect.DTYPE, Aspect.SHAPE],
    Aspect.DECLARED: [Aspect.LEAF],
    Aspect.DECLARATION: [Aspect.DECLARED],
}


def node_key(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")


def attribute_key(node: NodeProto, name: str) -> str:
    return f"{node_key(node)} {name}"


def differences(before: Candidate, after: Candidate) -> set[Difference]:
    """All that differs, under the names that `before` has. A mere renaming is no difference."""
    was, now = before.renaming, after.renaming
    names = {
        new: earlier.get(old, old)
        for earlier, later in ((was.tensors, now.tensors), (was.nodes, now.nodes))
        for old, new in later.items()
    }
    old, new = _Facts(before, {}).found, _Facts(after, names).found
    found = {fact for fact in (*old, *new) if old.get(fact) != new.get(fact)}
    return {
        one
        for one in found
        if not any(Difference(aspect, one.subject) in found for aspect in _DEPENDS_ON.get(one.aspect, ()))
    }


class _Facts:
    def __init__(self, model: Candidate, names: Mapping[str, str]) -> None:
        self._model, self._names = model, names
        self._symbols: dict[str, int] = {}
        self.found: dict[Difference, set[Hashable]] = {}
        """Names may be repeated, in two branches or on two nodes, so each fact is a set."""
        proto = model.proto
        graphs = [Index(graph) for graph in walk.all_graphs(proto)]
        structural = structural_tensors(proto)
        held = {
            name: Value.of(constants.read(holder, model.workspace.weights))
            for index in graphs
            for name in index.constants
            if (holder := constants.holder_of(index, name)) is not None
        }
        # Edits give shape constants new names, so each is known by the node that reads it.
        self._operands = {name: value for name, value in held.items() if name in structural}
        self._note(Aspect.OPSET, "", frozenset((e.domain, e.version) for e in proto.opset_import))
        for node in walk.all_nodes(proto):
            if not walk.is_constant(node):
                self._node(node)
        for name, value in held.items():
            if name not in self._operands:
                self._leaf(name, "constant", value)
        for name, value in flatten(model.samples[0]):
            self._leaf(name, "input", value)
        for name in model.index.outputs:
            self._note(Aspect.OUTPUT, self._called(name), True)
        for index in graphs:
            self._declarations(index.graph)

    def _called(self, name: str) -> str:
        return self._names.get(name, name)

    def _note(self, aspect: Aspect, subject: str, fact: Hashable) -> None:
        self.found.setdefault(Difference(aspect, subject), set()).add(fact)

    def _node(self, node: NodeProto) -> None:
        key = self._called(node_key(node))
        self._note(Aspect.OP, key, (node.domain, node.op_type))
        read = tuple(None if name in self._operands else self._called(name) for name in node.input)
        self._note(Aspect.WIRING, key, (read, tuple(map(self._called, node.output))))
        operands = (self._operands[name].array() for name in node.input if name in self._operands)
        self._note(Aspect.SHAPE_OPERAND, key, tuple((a.dtype.name, a.shape, a.tobytes()) for a in operands))
        for entry in node.attribute:
            if entry.type not in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                sized = Aspect.SIZE_ATTRIBUTE if entry.name in _SIZE_ATTRIBUTES else Aspect.ATTRIBUTE
                aspect = Aspect.TYPE_ATTRIBUTE if entry.name == "to" else sized
                self._note(aspect, f"{key} {entry.name}", entry.SerializeToString(deterministic=True))

    def _leaf(self, name: str, kind: str, value: Value) -> None:
        name = self._called(name)
        wide = value.dtype.kind == "i" and value.dtype.itemsize > 2
        self._note(Aspect.LEAF, name, kind)
        self._note(Aspect.DTYPE, name, value.dtype.name)
        self._note(Aspect.SHAPE, name, value.shape)
        self._note(Aspect.INDICES if wide else Aspect.VALUES, name, Value.of(value.array()).digest)

    def _declarations(self, graph: GraphProto) -> None:
        for value in (*graph.input, *graph.value_info, *graph.output):
            if value.name not in self._operands:
                departures = tuple(sorted(self._departures(value)))
                self._note(Aspect.DECLARED, self._called(value.name), True)
                self._note(Aspect.DECLARATION, self._called(value.name), departures)

    def _departures(self, value: ValueInfoProto) -> Iterator[str]:
        """All that a declaration says besides the truth. A tensor in a body has no known truth."""
        tensor, real = innermost(value.type).tensor_type, self._model.reference.describe(value.name)
        dims = tensor.shape.dim
        shape = real.shape if isinstance(real, Value) and len(real.shape) == len(dims) else None
        if isinstance(real, Value) and dtype_of(value.type) != real.dtype:
            yield "another type"
        if not tensor.HasField("shape"):
            yield "no shape"
        elif isinstance(real, Value) and shape is None:
            yield "another rank"
        for axis, dim in enumerate(dims):
            if not dim.HasField("dim_value"):
                size = shape[axis] if shape and dim.dim_param else None
                clash = size is not None and self._symbols.setdefault(dim.dim_param, size) != size
                yield f"symbol {dim.dim_param}" + " of two sizes" * clash
            elif dim.dim_value < 0 or (shape and dim.dim_value != shape[axis]):
                yield f"number {dim.dim_value}"
