"""What a rule works with: the node that it is asked about, its neighbours, and a way to write new nodes."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from onnx import NodeProto, helper

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.values import Array, Shape, Value
from bisect_nn.repair.patch import Patch

Operand = str | float
"""A tensor's name, or a number that becomes a constant."""
Result = str | Sequence[str]
Build = Callable[["Rewrite", str], Result]
"""Gets the node's first input, and returns what stands for its outputs. Raises Unfit."""
Function = TypeVar("Function", bound=Build)


class Unfit(Exception):
    """The rule does not hold for this node."""


@dataclass(frozen=True)
class Rule:
    name: str
    """Stored steps find the rule by it, so it never changes."""
    ops: Sequence[str]
    """The op types that it starts from. It is asked about every op if there are none."""
    text: str
    """How it writes the op, as in `write Neg as Mul`."""
    build: Build
    kinds: str = "f"
    """The kinds of the first input's type that it holds for, in numpy's letters."""
    narrows: str = ""
    approximates: bool = False
    cost: str = ""

    def apply(self, patch: Patch, at: int) -> None:
        node = patch.index.nodes[at]
        first = patch.value(node.input[0]) if node.input else None
        is_mine = walk.is_standard(node) and node.op_type in (self.ops or [node.op_type])
        if is_mine and first and first.dtype.kind in self.kinds and not any(walk.bodies(node)):
            with contextlib.suppress(Unfit):
                rewrite = Rewrite(patch, at)
                rewrite.finish(self.build(rewrite, node.input[0]))


class Rules(list[Rule]):
    def add(self, ops: str, text: str, kinds: str = "f", **more: Any) -> Callable[[Function], Function]:
        """A decorator. The function's name is the rule's."""

        def register(build: Function) -> Function:
            self.append(Rule(build.__name__, ops.split(), text, build, kinds, **more))
            return build

        return register


ANY = "biuf"


def require(condition: object) -> None:
    if not condition:
        raise Unfit


class Rewrite:
    """It writes nodes at the model's opset."""

    def __init__(self, patch: Patch, at: int) -> None:
        self.patch, self.node, self.opset = patch, patch.index.nodes[at], patch.opset
        self._at, self._stem = at, next(iter(patch.index.writes[at]), "")
        self.nodes: list[NodeProto] = []
        self.dtype = self.type_of(self.node.input[0])
        """The type that a number gets."""

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self.constant(one) for one in operands]
        self.nodes.append(self.patch.make(op, names, self._stem, **attributes))
        return self.nodes[-1].output[0]

    def again(self, *inputs: str, **changed: Any) -> list[str]:
        """The same op on other inputs. Those that are not given stay. An attribute of None is dropped."""
        operands = [*inputs, *self.node.input[len(inputs) :]]
        given = {name: value for name, value in changed.items() if value is not None}
        node = self.patch.make(self.node.op_type, operands, self._stem, len(self.node.output), **given)
        node.attribute.extend(entry for entry in self.node.attribute if entry.name not in changed)
        node.output[:] = [new if old else "" for new, old in zip(node.output, self.node.output, strict=True)]
        self.nodes.append(node)
        return list(node.output)

    def constant(self, content: Any, dtype: Any = None) -> str:
        return self.patch.constant(content, self.dtype if dtype is None else dtype, self._stem)

    def ints(self, content: Any) -> str:
        return self.constant(content, np.int64)

    def setting(self, name: str, default: Any = None) -> Any:
        entry = walk.attribute(self.node, name)
        return helper.get_attribute_value(entry) if entry else default

    def operand(self, at: int) -> str:
        return self.node.input[at] if at < len(self.node.input) else ""

    def listed(self, name: str, at: int) -> list[Any] | None:
        """Numbers that are an attribute in older opsets, and a constant operand in newer ones."""
        return self.array(self.operand(at)).ravel().tolist() if self.operand(at) else self.setting(name)

    def type_of(self, name: str) -> np.dtype[Any]:
        return self._described(name).dtype

    def rank(self, name: str) -> int:
        return len(self._described(name).shape)

    def axis(self, default: int) -> int:
        return int(self.setting("axis", default)) % max(self.rank(self.node.input[0]), 1)

    def shape(self, name: str) -> Shape:
        """Only a shape that is the same on every input, and has no 0, which a Reshape would misread."""
        shape = self._described(name).shape
        require(name in self.patch.fixed.shapes and all(shape))
        return shape

    @property
    def result_shape(self) -> Shape:
        return self.shape(self.node.output[0])

    def is_constant(self, name: str) -> bool:
        return name in self.patch.fixed.values

    def array(self, name: str) -> Array:
        """Only a value that is the same on every input."""
        require(self.is_constant(name) and self._described(name))
        value = self.patch.model.reference.values([name])[name]
        assert isinstance(value, Value)
        return value.array()

    def maker(self, name: str, op: str) -> NodeProto:
        index = self.patch.index
        require(name in index.producer and index.nodes[index.producer[name]].op_type == op)
        return index.nodes[index.producer[name]]

    def with_reader(self, op: str) -> NodeProto:
        """Take in the only reader of the node's result. What the rule returns then stands for that reader's."""
        index = self.patch.index
        readers = index.children(self._at)
        require(
            len(readers) == 1 and index.nodes[readers[0]].op_type == op and self._stem not in index.outputs
        )
        self._at = readers[0]
        return index.nodes[self._at]

    def cast(self, x: str, dtype: Any) -> str:
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: str, shape: Iterable[int]) -> str:
        return self("Reshape", x, self.ints(list(shape)))

    def transpose(self, x: str, order: Sequence[int]) -> str:
        return x if list(order) == sorted(order) else self("Transpose", x, perm=list(order))

    def concat(self, parts: Sequence[str], axis: int) -> str:
        return self("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]

    def clip(self, x: str, low: float, high: float) -> str:
        return self("Clip", x, low, high) if self.opset >= 11 else self("Clip", x, min=low, max=high)

    def along(self, op: str, x: str, axes: Iterable[int], **attributes: Any) -> str:
        """A reduction, a Squeeze or an Unsqueeze. Their axes became an operand at different opsets."""
        if self.opset >= (13 if op in ("ReduceSum", "Squeeze", "Unsqueeze") else 18):
            return self(op, x, self.ints(list(axes)), **attributes)
        return self(op, x, axes=list(axes), **attributes)

    def slice(self, x: str, start: int, end: int, axis: int, step: int = 1) -> str:
        if self.opset >= 10:
            return self("Slice", x, *(self.ints([one]) for one in (start, end, axis, step)))
        require(step == 1)
        return self("Slice", x, starts=[start], ends=[end], axes=[axis])

    def pad(self, x: str, pads: Sequence[int]) -> str:
        return self("Pad", x, self.ints(pads)) if self.opset >= 11 else self("Pad", x, pads=list(pads))

    def finish(self, result: Result) -> None:
        """Put the new nodes in the place of the old one, whose outputs keep their names."""
        old, results = self.patch.index.nodes[self._at], [result] if isinstance(result, str) else result
        require(not self.patch.is_replaced(self._at) and not any(old.output[len(results) :]))
        made, names = {name for node in self.nodes for name in node.output}, dict[str, str]()
        for new, wanted in zip(results, old.output, strict=False):
            if wanted:
                names[new if new in made and new not in names else self("Identity", new)] = wanted
        for node in self.nodes:
            walk.rename_in_node(node, names)
        self.patch.replace(self._at, self.nodes)

    def _described(self, name: str) -> Value:
        if (value := self.patch.value(name) if name else None) is None:
            raise Unfit
        return value
