"""Which axes of a model's tensors are dynamic, and how to declare a tensor so that it agrees with the rest.

Shape inference gives up at the first computed Reshape, and `value_info` may be missing or stale. So the model
is run once more at other input sizes, and an axis is dynamic if its size differs there or between samples.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from onnx import ModelProto, TensorShapeProto, TypeProto

from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.operands import is_structural
from bisect_nn.graph.ir.types import dims_of, kind_of, type_of
from bisect_nn.graph.ir.values import Sample, Shape, Value, resized
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.graph.reference.store import bytes_in
from bisect_nn.graph.reference.tensors import Reference
from bisect_nn.graph.reference.workspace import Workspace

Dimension = TensorShapeProto.Dimension
Sizes = tuple[int, ...]
"""One axis's size in each run."""

_SIZED_BY_VALUES = ("NonZero", "Compress", "Unique", "NonMaxSuppression")
# Halving a large size keeps the extra run cheap, and like doubling it keeps most strides dividing it.
_LARGE, _LARGE_BYTES = 128, 16 << 20


class DynamicAxes:
    def __init__(
        self, proto: ModelProto, index: Index, references: Sequence[Reference], workspace: Workspace
    ) -> None:
        """`references` has one for each sample."""
        self._proto, self._index, self._workspace = proto, index, workspace
        self._first = references[0]
        self._declared = {
            value.name: value.type
            for value in (*index.inputs.values(), *proto.graph.value_info, *proto.graph.output)
            if kind_of(value.type) == "tensor"
        }
        self._runs = [*references, *filter(None, [self._at_other_sizes()])]

    def as_input(self, name: str) -> TypeProto | None:
        """The type of a tensor that becomes an input. Axes that vary together get the same symbol."""
        return self._type(name, with_symbols=True)

    def as_output(self, name: str) -> TypeProto | None:
        """The type of a tensor that becomes an output.

        It gets no new symbol, since a toolchain works the size out itself and may not find the two equal.
        """
        return self._type(name, with_symbols=False)

    @cached_property
    def follows_sizes(self) -> set[str]:
        """The tensors that are computed from constants and from the shape of a dynamic tensor."""
        index, found = self._index, set[str]()
        for at in index.units:
            measures = index.nodes[at].op_type in ("Shape", "Size")
            if any(self._is_dynamic(name) if measures else name in found for name in index.reads[at]):
                found.update(index.folded.intersection(index.writes[at]))
        return found

    def _is_dynamic(self, name: str) -> bool:
        return any(len(set(sizes)) > 1 for sizes in self._sizes(name))

    def _sizes(self, name: str) -> list[Sizes]:
        first = self._first.shape(name) or ()
        shapes = (run.shape(name) or () for run in self._runs)
        return list(zip(*(shape if len(shape) == len(first) else first for shape in shapes), strict=True))

    def _type(self, name: str, with_symbols: bool) -> TypeProto | None:
        real, datum = self._first.type(name), self._first.describe(name)
        if real is None or kind_of(real) != "tensor" or not isinstance(datum, Value):
            return real
        result, stated = type_of(datum), dict(self._open_dims(name))
        for axis, (dim, sizes) in enumerate(
            zip(result.tensor_type.shape.dim, self._sizes(name), strict=True)
        ):
            varies = len(set(sizes)) > 1
            if axis in stated and (varies or name in self._sized_by_values):
                dim.CopyFrom(stated[axis])
            elif varies:
                dim.CopyFrom(self._symbol(sizes, axis) if with_symbols else Dimension())
        return result

    def _open_dims(self, name: str) -> Iterator[tuple[int, Dimension]]:
        """The axes for which the model declares no number, with how it spells each."""
        declared, shape = self._declared.get(name), self._first.shape(name)
        if declared and shape is not None and len(dims := dims_of(declared) or ()) == len(shape):
            spelled = declared.tensor_type.shape.dim
            yield from ((axis, spelled[axis]) for axis, dim in enumerate(dims) if not isinstance(dim, int))

    @cached_property
    def _spellings(self) -> dict[tuple[Sizes, int | None], Dimension]:
        found: dict[tuple[Sizes, int | None], Dimension] = {}
        for name in self._declared:
            sizes = self._sizes(name)
            for axis, dim in self._open_dims(name):
                found.setdefault((sizes[axis], axis), dim)
                found.setdefault((sizes[axis], None), dim)
        return found

    def _symbol(self, sizes: Sizes, axis: int) -> Dimension:
        known = self._spellings
        made_up = Dimension(dim_param="size_" + "_".join(map(str, list(dict.fromkeys(sizes))[:3])))
        return known.get((sizes, axis), known.get((sizes, None), made_up))

    @cached_property
    def _sized_by_values(self) -> set[str]:
        """The tensors whose shape may depend on the data, which one sample cannot show."""
        index, found = self._index, set[str]()
        for at in index.units:
            node = index.nodes[at]
            shapes = (name for place, name in enumerate(node.input) if name and is_structural(node, place))
            if (
                node.op_type in _SIZED_BY_VALUES
                or not index.folded.issuperset(shapes)
                or not found.isdisjoint(index.reads[at])
            ):
                found.update(index.writes[at])
        return found

    def _at_other_sizes(self) -> Reference | None:
        """A run with every dynamic axis changed. Where the model does not allow that, only some are."""
        index = self._index
        axes = [(name, axis) for name in index.inputs for axis, _ in self._open_dims(name)]
        shapes = {name: self._first.shape(name) or () for name, _ in axes}
        batch = [(name, axis) for name, axis in axes if shapes[name][axis] == 1]
        choices = dict.fromkeys(map(frozenset, (axes, batch, set(axes) - set(batch))))
        tolerate = {index.nodes[at].op_type for at in self._first.failed}
        for changed in filter(None, choices):
            try:
                return Reference(self._proto, index, self._sample(changed), self._workspace, tolerate)
            except EvaluationError:
                continue
        return None

    def _sample(self, changed: frozenset[tuple[str, int]]) -> Sample:
        sample = self._first.values(self._index.inputs)
        large = 2 if sum(map(bytes_in, sample.values())) >= _LARGE_BYTES else _LARGE
        for name in {name for name, _ in changed}:
            if isinstance(value := sample[name], Value):
                shape: Shape = tuple(
                    size if (name, axis) not in changed else size // 2 if size >= large else size * 2
                    for axis, size in enumerate(value.shape)
                )
                sample[name] = Value.of(resized(value.array(), shape))
        return sample
