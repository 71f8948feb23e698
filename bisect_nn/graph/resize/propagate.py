"""Resize a model's inputs together with the weights and shape constants that depend on them.

One walk in topological order carries the new shapes forward. An input or constant gets its new shape at its
first reader, from the dimension constraints there. An axis with no constraint is a free dimension, whose size
the caller chooses. The rules need not be complete, because `Edit.finish` rejects a bad fit.
"""

import contextlib
import itertools
from collections.abc import Mapping
from functools import partial

import numpy as np
from onnx import GraphProto, NodeProto, TypeProto, numpy_helper, shape_inference

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.declarations import follow
from bisect_nn.graph.edit.editing import Edit, set_leaf
from bisect_nn.graph.ir import constants, walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.operands import is_structural
from bisect_nn.graph.ir.schemas import schema_of
from bisect_nn.graph.ir.types import dtype_of, static_shape, type_of
from bisect_nn.graph.ir.values import Array, Shape, Value, resized
from bisect_nn.graph.resize.data_operands import fit_operands
from bisect_nn.graph.resize.shape_operands import (
    NoFitError,
    ResizedNode,
    new_shape_operands,
    sliced,
    split_sizes,
)
from bisect_nn.graph.resize.shapes import FreeDim as FreeDim
from bisect_nn.graph.resize.shapes import Shapes

# These run whatever their shape operands say, so a constant that was left behind would not show as an error.
_TAKE_ANY_SIZE = ("Slice", "Resize", "Expand")


class Resize:
    """Propagates `sizes` for the free dimensions through a candidate.

    `sources` rewires the readers of some inputs to other tensors, whatever their shape. `edit` is for a
    caller that has already changed the nodes of `candidate`.
    """

    def __init__(
        self,
        candidate: Candidate,
        sizes: Mapping[FreeDim, int],
        sources: Mapping[str, str] | None = None,
        edit: Edit | None = None,
    ) -> None:
        self._shapes = Shapes(candidate, sizes)
        self._old, self._new, self._leaves = self._shapes.old, self._shapes.new, self._shapes.leaves
        self.free_dims = self._shapes.free_dims
        """The free dimensions, with the sizes that they have in `candidate`."""
        self.fits = True
        self._candidate, self._sources = candidate, dict(sources or {})
        self._edit = edit or Edit(candidate)
        self._bounds: dict[str, int] = {}
        try:
            self._walk(self._edit.graph)
        except NoFitError:
            self.fits = False

    def edit(self, from_end: bool = False) -> Edit:
        """Apply the new shapes. Values are cropped from the start of each axis, or from its end."""
        for name, index in self._leaves.items():
            old, bound = self._old[name].shape, self._bounds.get(name)
            if name not in self._sources and (self._new.get(name, old) != old or bound):
                shapes = self._sample_shapes(name, old)
                set_leaf(self._edit, index, name, partial(_fitted, shapes, from_end, bound))
        self._edit.rewire(self._sources)
        return self._edit

    def _sample_shapes(self, name: str, old: Shape) -> dict[Shape, Shape]:
        """The new shape for each that a leaf has. Samples that differ on an axis go on doing so."""
        new = self._new.get(name, old)
        values = (sample.get(name) for sample in self._edit.samples)
        shapes = [old, *(value.shape for value in values if isinstance(value, Value))]
        if any(len(shape) != len(new) for shape in shapes):
            return dict.fromkeys(shapes, new)
        seen = [list(dict.fromkeys(sizes)) for sizes in zip(*shapes, strict=True)]
        return {
            shape: tuple(
                size if now == was else now + sizes.index(size)
                for size, was, now, sizes in zip(shape, old, new, seen, strict=True)
            )
            for shape in shapes
        }

    def _walk(self, graph: GraphProto) -> None:
        index = Index(graph)
        for name in (*index.inputs, *index.constants, *index.producer):
            datum = constants.constant_stub(index, name) or self._candidate.reference.describe(name)
            if isinstance(datum, Value):
                self._old[name] = datum
                if name in index.constants or name in index.inputs:
                    self._leaves[name] = index
        for at in index.units:
            self._fit_node(index, index.nodes[at])

    def _fit_node(self, index: Index, node: NodeProto) -> None:
        for name in node.input:
            if source := self._sources.get(name):
                self._new[name] = self._shapes.shape(source) or ()
        if node.op_type == "If":
            self._fit_branches(node)
            return
        if node.op_type == "Loop" and (body := next(walk.bodies(node), None)):
            self._fit_loop(node, body)
            return
        if any(name and name not in self._old for name in node.output):
            # The node is inside a branch, which the reference does not describe.
            for name, declared in self._inferred(node, {}).items():
                if (shape := static_shape(declared)) is not None and (
                    dtype := dtype_of(declared)
                ) is not None:
                    self._old[name] = Value(dtype, shape, None)
        fit_operands(self._shapes, node)
        for name in walk.reads(node):
            if name in self._old:
                self._new.setdefault(name, self._old[name].shape)
        self._update_shape_operands(index, node)
        self._infer(node)

    def _fit_branches(self, node: NodeProto) -> None:
        for body in walk.bodies(node):
            self._walk(body)
        for outer, *results in zip(node.output, *(body.output for body in walk.bodies(node)), strict=False):
            # A constant that a branch returns follows what the other branch returns.
            names = sorted(
                (value.name for value in results if value.name in self._old), key=self._shapes.is_free
            )
            for name in names:
                alike = self._old[name].shape == self._old[names[0]].shape and name != names[0]
                self._shapes.settle(
                    name, dict(enumerate(self._shapes.shape(names[0]) or ())) if alike else {}
                )
            if names:
                self._new[outer] = self._shapes.shape(names[0]) or ()
        for body in walk.bodies(node):
            self._declare_in(body, node)

    def _fit_loop(self, node: NodeProto, body: GraphProto) -> None:
        """What a loop carries has the same shape before it, in each turn and after it."""
        for outer, inner in zip(node.input[2:], body.input[2:], strict=False):
            if outer in self._old:
                self._new[outer] = self._new[inner.name] = self._shapes.settle(outer, {})
                self._old[inner.name] = self._old[outer]
        self._walk(body)
        for start, outer, result in itertools.zip_longest(node.input[2:], node.output, body.output[1:]):
            if result is None or result.name not in self._old:
                continue
            carried = start in self._old and self._old[start].shape == self._old[result.name].shape
            shape = self._shapes.settle(result.name, dict(enumerate(self._new[start])) if carried else {})
            if outer in self._old:
                turns = () if start else self._old[outer].shape[:1]
                self._new[outer] = (*turns, *shape)
        self._declare_in(body, node)

    def _declare_in(self, body: GraphProto, holder: NodeProto) -> None:
        declared = (*body.input, *body.value_info, *body.output)
        follow(declared, self._old.get, self._shapes.described, lambda _: None)
        names = (*walk.reads(holder), *walk.defined_in(body))
        if any(self._shapes.shape(name) != self._old[name].shape for name in names if name in self._old):
            # Where the new size cannot be inferred, the old number must not stay.
            unknown = (value for value in declared if value.name not in self._old)
            for dim in (dim for value in unknown for dim in value.type.tensor_type.shape.dim):
                if dim.dim_value > 0:
                    dim.ClearField("dim_value")

    def _shape_operands(self, node: NodeProto) -> dict[int, Array]:
        """The values of the small structural operands that are constants or inputs."""
        found = {}
        for operand, name in enumerate(node.input):
            if name in self._leaves and name in self._shapes.structural and self._old[name].size <= 64:
                if (holder := constants.holder_of(self._leaves[name], name)) is not None:
                    found[operand] = constants.read(holder, self._edit.weights)
                elif isinstance(value := self._edit.samples[0].get(name), Value):
                    found[operand] = value.array()
        return found

    def _update_shape_operands(self, index: Index, node: NodeProto) -> None:
        if not node.input or node.input[0] not in self._old or not node.output:
            return
        old, new = self._old[node.input[0]].shape, self._new[node.input[0]]
        axis = walk.int_attribute(node, "axis", 0)
        if old != new and -len(new) <= axis < len(new):
            if node.op_type in ("Gather", "GatherElements") and node.input[1] in self._leaves:
                self._bounds[node.input[1]] = new[axis]
            if node.op_type == "Split" and (entry := walk.attribute(node, "split")):
                entry.ints[:] = split_sizes(np.array(entry.ints), new[axis]).tolist()
        if node.op_type == "Slice" and len(old) == len(new) and walk.attribute(node, "starts"):
            _move_slice_attributes(node, old, new)
        if old != new and node.op_type in _TAKE_ANY_SIZE and self._has_fixed_operand(index, node):
            raise NoFitError
        operands = self._shape_operands(node)
        output = self._old[node.output[0]].shape if node.output[0] in self._old else ()
        change = ResizedNode(
            node, old, new, output, operands, lambda at, *rest: self._shapes.free_dim(node.input[at], *rest)
        )
        for operand, array in new_shape_operands(change).items():
            if np.array_equal(array, operands[operand]):
                continue
            name, value = node.input[operand], Value.of(array)
            own = name in index.constants or name in index.inputs
            if own and len(index.consumers[name]) == 1 and list(node.input).count(name) == 1:
                set_leaf(self._edit, index, name, lambda _, value=value: value)  # type: ignore[misc]
                continue
            edit, copy = self._edit, self._edit.fresh_name(name)
            if name in edit.samples[0]:
                edit.add_input(copy, type_of(value), [sample[name] for sample in edit.samples])
                set_leaf(edit, Index(edit.graph), copy, lambda _, value=value: value)  # type: ignore[misc]
            else:
                edit.add_constant(copy, value)
            node.input[operand], self._leaves[copy], self._old[copy] = copy, Index(edit.graph), value
            self._shapes.structural.add(copy)

    def _has_fixed_operand(self, index: Index, node: NodeProto) -> bool:
        """Whether other nodes compute one of its shape operands from constants alone, so that it cannot follow."""
        computed = [n for at, n in enumerate(node.input) if is_structural(node, at) and n not in self._leaves]
        return any(
            all(index.nodes[at].op_type not in ("Shape", "Size") for at in index.folding(name))
            for name in computed
            if name in index.folded
        )

    def _inferred(self, node: NodeProto, shapes: Mapping[str, Shape]) -> dict[str, TypeProto]:
        """The types of a node's outputs, if its operands have these shapes and otherwise their old ones."""
        try:
            old = {name: self._old[name] for name in node.input if name}
            types = {n: type_of(Value(v.dtype, shapes.get(n, v.shape), None)) for n, v in old.items()}
            data = {
                node.input[at]: numpy_helper.from_array(a) for at, a in self._shape_operands(node).items()
            }
            schema = schema_of(self._edit.proto, node)
            return shape_inference.infer_node_outputs(schema, node, types, data) if schema else {}
        except Exception:  # An operand's type is unknown, or the shapes do not fit. `finish` tells which.
            return {}

    def _infer(self, node: NodeProto) -> None:
        changed = {
            was: now
            for name in walk.reads(node)
            if name in self._old
            for was, now in zip(
                self._old[name].shape[::-1], (self._shapes.shape(name) or ())[::-1], strict=False
            )
            if was != now
        }
        inferred = self._inferred(node, self._new)
        for name in filter(None, node.output):
            shape = static_shape(inferred[name]) if name in inferred else None
            if name in self._old:
                old = self._old[name].shape
                self._new[name] = (
                    shape if shape is not None else tuple(changed.get(size, size) for size in old)
                )
                dims = inferred[name].tensor_type.shape.dim if name in inferred else ()
                may_be_empty = 0 in old or node.op_type == "Shape"  # A scalar's shape is.
                self.fits &= may_be_empty or not any(
                    d.HasField("dim_value") and d.dim_value <= 0 for d in dims
                )


def _move_slice_attributes(node: NodeProto, old: Shape, new: Shape) -> None:
    """Before opset 10, a Slice has its bounds in attributes."""
    entries = enumerate((walk.attribute(node, name) for name in ("starts", "ends", "axes")), 1)
    bounds = {at: entry for at, entry in entries if entry}
    with contextlib.suppress(KeyError, IndexError, ZeroDivisionError):
        for at, array in sliced(old, new, {at: np.array(entry.ints) for at, entry in bounds.items()}).items():
            bounds[at].ints[:] = array.tolist()


def _fitted(shapes: Mapping[Shape, Shape], from_end: bool, bound: int | None, value: Value) -> Value:
    array = resized(value.array(), shapes[value.shape], from_end)
    return Value.of(np.asarray(array % bound) if bound else array)
