"""The real type, shape and value of every tensor of a model, for one input sample."""

from collections.abc import Collection, Iterable, Sequence

from onnx import ModelProto, TypeProto, helper

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.constants import constant_stub, constant_value
from bisect_nn.graph.ir.index import RANDOM_OPS, Index
from bisect_nn.graph.ir.types import kind_of, type_of
from bisect_nn.graph.ir.values import Datum, Sample, Shape, Value, is_native
from bisect_nn.graph.reference.errors import EvaluationError, UnknownOpError, UnsupportedOpError
from bisect_nn.graph.reference.placeholders import inferred_types, placeholder
from bisect_nn.graph.reference.workspace import Workspace

_ROOM = 256 << 20
"""The bytes of activations to keep on disk in case a cut needs them. The rest are computed again on demand."""
_STRETCH_BYTES = 256 << 20
_FIRST_STRETCH, _LONGEST_STRETCH = 96, 1024
_TIMEOUT, _TRIAL_TIMEOUT = 600, 30


class Reference:
    """Runs the graph one stretch of consecutive nodes at a time, so that it is never all in memory.

    A stretch that fails is halved until one node is to blame. That node's outputs are made up, and the rest
    of the graph runs on from them. With `tolerate`, a failure of any other op type raises EvaluationError
    instead, unless onnxruntime simply lacks the op.
    """

    def __init__(
        self,
        proto: ModelProto,
        index: Index,
        sample: Sample,
        workspace: Workspace,
        tolerate: Collection[str] | None = None,
        room: int = _ROOM,
    ) -> None:
        self._proto, self._index, self._workspace, self._tolerate = proto, index, workspace, tolerate
        self._known: dict[str, Datum] = dict(sample)
        self._types = {name: v.type for name, v in index.inputs.items() if kind_of(v.type) != "tensor"}
        self._declared = {value.name: value.type for value in (*proto.graph.value_info, *proto.graph.output)}
        self._lacking: set[tuple[str, str]] = set()
        self._room = room
        self.failed: dict[int, EvaluationError] = {}
        """The error of each node that did not run. The outputs of these nodes are placeholders."""
        self._evaluate_all()

    def describe(self, name: str) -> Datum:
        """A tensor's type and shape. Its data may not be loaded."""
        return self._known[name] if name in self._known else constant_stub(self._index, name)

    def shape(self, name: str) -> Shape | None:
        datum = self.describe(name)
        return datum.shape if isinstance(datum, Value) else None

    def type(self, name: str) -> TypeProto | None:
        datum = self.describe(name)
        return self._types.get(name) or (type_of(datum) if isinstance(datum, Value) else None)

    def values(self, names: Iterable[str]) -> dict[str, Datum]:
        wanted = list(names)
        if missing := [name for name in wanted if self._absent(name)]:
            needed, pending = set(), list(missing)
            while pending:
                if (at := self._index.producer[pending.pop()]) not in needed:
                    needed.add(at)
                    pending += filter(self._absent, self._index.reads[at])
            self._evaluate([at for at in self._index.units if at in needed], set(missing))
        weights = self._workspace.weights
        return {
            n: self._known[n] if n in self._known else constant_value(self._index, n, weights) for n in wanted
        }

    def _absent(self, name: str) -> bool:
        datum = self._known.get(name)
        return any(
            v is not None and v.data is None for v in (datum if isinstance(datum, tuple) else (datum,))
        )

    def _evaluate_all(self) -> None:
        index, start, length = self._index, 0, _FIRST_STRETCH
        while start < len(index.units):
            stretch: list[int] = []
            weights = 0
            for at in index.units[start : start + length]:
                weights += self._bytes(name for name in index.reads[at] if name in index.constants)
                if stretch and weights > _STRETCH_BYTES:
                    break
                stretch.append(at)
            self._evaluate(stretch, None)
            made = self._bytes(name for at in stretch for name in index.writes[at])
            length = min(max(len(stretch) * _STRETCH_BYTES // max(made, 1), 4), _LONGEST_STRETCH)
            start += len(stretch)

    def _bytes(self, names: Iterable[str]) -> int:
        return sum(v.nbytes for name in names if isinstance(v := self.describe(name), Value))

    def _evaluate(self, stretch: Sequence[int], wanted: set[str] | None) -> None:
        """Compute the `wanted` outputs of these nodes, or else describe all of them."""
        index = self._index
        inside = set(stretch)
        written = [name for at in stretch for name in index.writes[at]]
        keep = wanted or {
            name
            for name in written
            if name in index.outputs
            or index.nodes[index.producer[name]].op_type in RANDOM_OPS
            or not inside.issuperset(index.consumers.get(name, ()))
        }
        try:
            if any((index.nodes[at].domain, index.nodes[at].op_type) in self._lacking for at in stretch):
                raise UnsupportedOpError("NOT_IMPLEMENTED: onnxruntime lacks this op")
            model, feeds = self._extract(stretch, [name for name in written if not wanted or name in wanted])
            timeout = _TIMEOUT if self._tolerate is None else _TRIAL_TIMEOUT
            result = self._workspace.evaluator.run(model, feeds, keep, 0 if wanted else self._room, timeout)
        except EvaluationError as error:
            self._recover(stretch, error)
        else:
            self._known.update(result.values)
            self._types.update(result.types)
            self._room -= result.stored_bytes

    def _recover(self, stretch: Sequence[int], error: EvaluationError) -> None:
        nodes = [self._index.nodes[at] for at in stretch]
        excused = self._tolerate is None or any(node.op_type in self._tolerate for node in nodes)
        if not (excused or isinstance(error, UnsupportedOpError)):
            raise error
        if len(stretch) > 1:
            self._evaluate(stretch[: len(stretch) // 2], None)
            self._evaluate(stretch[len(stretch) // 2 :], None)
            return
        if isinstance(error, UnknownOpError):
            self._lacking.add((nodes[0].domain, nodes[0].op_type))
        self.failed[stretch[0]] = error
        self._make_up(stretch[0])

    def _make_up(self, at: int) -> None:
        index = self._index
        inferred = inferred_types(self._extract([at], index.writes[at], shapes_inline=True)[0])
        operands = (self.describe(name) for name in index.reads[at])
        like = next((operand for operand in operands if isinstance(operand, Value)), None)
        for name in index.writes[at]:
            hints = [
                hint for hint in (inferred.get(name), self._declared.get(name)) if hint and kind_of(hint)
            ]
            self._known[name] = placeholder(hints, like, self._sizes_needed(name))
            if hints and kind_of(hints[0]) != "tensor":
                self._types[name] = hints[0]

    def _sizes_needed(self, name: str) -> dict[int, int]:
        """What the weights of a tensor's readers say about its axes."""
        sizes = {}
        for node in (self._index.nodes[at] for at in self._index.consumers.get(name, ())):
            if len(node.input) > 1 and node.input[0] == name and (weight := self.shape(node.input[1])):
                if node.op_type == "Conv" and len(weight) > 1:
                    sizes[1] = weight[1] * walk.int_attribute(node, "group", 1)
                elif node.op_type in ("BatchNormalization", "ConvTranspose"):
                    sizes[1] = weight[0]
                elif node.op_type in ("MatMul", "Gemm") and len(weight) == 2:
                    sizes[-1] = weight[1 if walk.int_attribute(node, "transB", 0) else 0]
        return sizes

    def _extract(
        self, stretch: Sequence[int], outputs: Iterable[str], shapes_inline: bool = False
    ) -> tuple[ModelProto, Sample]:
        """Make a model of these nodes. It declares as few shapes as it can, because the user's may be stale."""
        index, source = self._index, self._proto
        model = ModelProto(ir_version=10, opset_import=source.opset_import, functions=source.functions)
        graph, inside = model.graph, set(stretch)
        graph.name = "reference"
        read = dict.fromkeys(
            n for at in stretch for n in index.reads[at] if index.producer.get(n) not in inside
        )
        feeds: dict[str, Datum] = {}
        for name, datum in self.values(name for name in read if name in self._known).items():
            if isinstance(datum, Value) and (
                not is_native(datum.dtype) or (shapes_inline and datum.size < 16)
            ):
                graph.initializer.append(self._workspace.weights.tensor(name, datum))
            elif declared := self.type(name):
                graph.input.append(helper.make_value_info(name, declared))
                if isinstance(datum, Value) and kind_of(declared) == "tensor" and not shapes_inline:
                    # With shapes to go on, inference rejects the branches that this sample does not take.
                    graph.input[-1].type.tensor_type.ClearField("shape")
                feeds[name] = datum
        graph.initializer.extend(index.initializers[name] for name in read if name in index.initializers)
        graph.sparse_initializer.extend(index.sparse[name] for name in read if name in index.sparse)
        constants = [at for name in read if (at := index.producer.get(name, -1)) in index.constant_nodes]
        graph.node.extend(index.nodes[at] for at in (*constants, *stretch))
        for node in graph.node:
            node.ClearField("name")  # onnxruntime refuses repeated names.
        for name in outputs:
            graph.output.add(name=name)
        return model, feeds
