"""The real type, shape and value of every tensor of a model, for one input sample."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from onnx import ModelProto, NodeProto, TypeProto, helper

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.constants import constant_stub, constant_value
from bisect_nn.graph.ir.index import RANDOM_OPS, Index
from bisect_nn.graph.ir.types import kind_of, type_of
from bisect_nn.graph.ir.values import Datum, Sample, Shape, Value, is_native
from bisect_nn.graph.reference.errors import EvaluationError, UnknownOpError, UnsupportedOpError
from bisect_nn.graph.reference.placeholders import inferred_types, placeholder
from bisect_nn.graph.reference.store import Store, bytes_in
from bisect_nn.graph.reference.workspace import Workspace

_STRETCH_BYTES, _STRETCH_NODES = 128 << 20, 512
"""What a stretch may read and return beyond what its first node does, and how long it may be."""
_FEW_NODES, _FEW_BYTES = 16, 1 << 20
"""A stretch this short that reads this little returns all its tensors at once, which saves measuring them."""
_TIMEOUT, _TRIAL_TIMEOUT = 600, 30


class Reference:
    """Runs the graph one stretch of consecutive nodes at a time, so that it is never all in memory.

    The first walk learns each tensor's type and shape. Data is computed when it is asked for, from the nearest
    tensors that are still stored.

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
    ) -> None:
        self._proto, self._index, self._workspace, self._tolerate = proto, index, workspace, tolerate
        self._store = Store(sample)
        self._known = self._store.known
        self._types = {name: v.type for name, v in index.inputs.items() if kind_of(v.type) != "tensor"}
        self._declared = {value.name: value.type for value in (*proto.graph.value_info, *proto.graph.output)}
        self._lacking: set[tuple[str, str]] = set()
        self.failed: dict[int, EvaluationError] = {}
        """The error of each node that did not run. The outputs of these nodes are placeholders."""
        self._walk(index.units, ())
        self._tolerate = None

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
        wanted, store = list(names), self._store
        if missing := [name for name in wanted if store.lacks(name)]:
            needed, pending = set(), list(missing)
            while pending:
                if (at := self._index.producer[pending.pop()]) not in needed:
                    needed.add(at)
                    pending += filter(store.lacks, self._index.reads[at])
            units = [at for at in self._index.units if at in needed]
            self._walk(units, {*wanted, *self._worth_storing(units)})
        store.touch(wanted)
        weights = self._workspace.weights
        return {
            n: self._known[n] if n in self._known else constant_value(self._index, n, weights) for n in wanted
        }

    def _worth_storing(self, units: Sequence[int]) -> Iterator[str]:
        """As many of these nodes' outputs as there is room for, the smallest first. A later cut may need them."""
        free = self._store.free
        written = (name for at in units for name in self._index.writes[at] if self._store.lacks(name))
        for size, name in sorted((self._bytes([name]), name) for name in written):
            if (free := free - size) >= 0:
                yield name

    def _walk(self, units: Sequence[int], wanted: Collection[str]) -> None:
        """Run these nodes. A tensor is held while a later one of them reads it, and to the end if it is wanted."""
        reads = self._index.reads
        live = Counter([*wanted, *(name for at in units for name in reads[at])])
        for stretch in self._stretches(units, wanted):
            live -= Counter(name for at in stretch for name in reads[at])
            self._evaluate(stretch, live)
            self._store.trim(live)

    def _stretches(self, units: Sequence[int], wanted: Collection[str]) -> Iterator[list[int]]:
        index, load = self._index, 0
        stretch: list[int] = []
        held: set[str] = set()
        for at in units:
            returned = (name for name in index.writes[at] if name in wanted)
            load += self._bytes([*set(index.reads[at]) - held, *returned]) if stretch else 0
            if load > _STRETCH_BYTES or len(stretch) == _STRETCH_NODES:
                yield stretch
                stretch, held, load = [], set(), 0
            stretch.append(at)
            held.update(index.reads[at], index.writes[at])
        yield from filter(None, [stretch])

    def _bytes(self, names: Iterable[str]) -> int:
        return sum(bytes_in(self.describe(name)) for name in names)

    def _evaluate(self, stretch: Sequence[int], live: Collection[str]) -> None:
        """Describe the outputs of these nodes that are new, and get the data of the `live` ones."""
        index, store = self._index, self._store
        written = [name for at in stretch for name in index.writes[at]]
        random = {name for at in stretch if is_random(index.nodes[at]) for name in index.writes[at]}
        open_ = [name for name in written if name not in self._known or store.lacks(name)]
        new = [name for name in open_ if name not in self._known]
        read = {name for at in stretch for name in index.reads[at]}.difference(written)
        few = len(stretch) <= _FEW_NODES and self._bytes(read) <= _FEW_BYTES
        keep = {name for name in open_ if name in live or name in random or (few and name in new)}
        if not (new or keep):
            return
        try:
            if any((index.nodes[at].domain, index.nodes[at].op_type) in self._lacking for at in stretch):
                raise UnsupportedOpError("NOT_IMPLEMENTED: onnxruntime lacks this op")
            model, feeds = self._extract(stretch, [n for n in open_ if n in keep or n not in self._known])
            timeout = _TIMEOUT if self._tolerate is None else _TRIAL_TIMEOUT
            result = self._workspace.evaluator.run(model, feeds, keep, timeout)
        except EvaluationError as error:
            self._recover(stretch, live, error)
        else:
            for name, datum in result.values.items():
                store.put(name, datum, repeatable=name not in random)
            self._types.update(result.types)

    def _recover(self, stretch: Sequence[int], live: Collection[str], error: EvaluationError) -> None:
        nodes = [self._index.nodes[at] for at in stretch]
        excused = self._tolerate is None or any(node.op_type in self._tolerate for node in nodes)
        if not (excused or isinstance(error, UnsupportedOpError)):
            raise error
        if len(stretch) > 1:
            first, second = stretch[: len(stretch) // 2], stretch[len(stretch) // 2 :]
            self._evaluate(first, {*live, *(name for at in second for name in self._index.reads[at])})
            self._evaluate(second, live)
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
            self._store.put(name, placeholder(hints, like, self._sizes_needed(name)), repeatable=False)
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


def is_random(node: NodeProto) -> bool:
    return any(inner.op_type in RANDOM_OPS for inner in walk.nested([node]))
