"""The old and the new shape of each tensor, while a model is being resized."""

from collections.abc import Mapping

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.graph.ir.types import dims_of
from bisect_nn.graph.ir.values import Shape, Value

FreeDim = tuple[str, int]
"""An input or constant, and one of its axes. For a shape constant, one of its entries."""


class Shapes:
    def __init__(self, candidate: Candidate, sizes: Mapping[FreeDim, int]) -> None:
        """`sizes` has the new sizes of some free dimensions."""
        self.old: dict[str, Value] = {}
        self.new: dict[str, Shape] = {}
        self.leaves: dict[str, Index] = {}
        """The inputs and constants, each with the index of its graph."""
        self.structural = structural_tensors(candidate.proto)
        self.free_dims: dict[FreeDim, int] = {}
        self._sizes, self._inputs = sizes, candidate.index.inputs
        self._symbols: dict[tuple[str, int], FreeDim] = {}

    def shape(self, name: str) -> Shape | None:
        return self.new.get(name, self.old[name].shape if name in self.old else None)

    def is_free(self, name: str) -> bool:
        return name in self.leaves and name not in self.new and name not in self.structural

    def free_dim(self, name: str, axis: int, size: int) -> int:
        if size > 1:
            self.free_dims[name, axis] = size
        return self._sizes.get((name, axis), size)

    def settle(self, name: str, known: Mapping[int, int]) -> Shape:
        """Give an operand that has no new shape yet these sizes. Its other axes become free dimensions."""
        if self.is_free(name):
            old = enumerate(self.old[name].shape)
            self.new[name] = tuple(
                known[a] if a in known else self.free_dim(*self._namesake(name, a), size) for a, size in old
            )
        return self.shape(name) or ()

    def _namesake(self, name: str, axis: int) -> FreeDim:
        """The first free axis that is declared with the same symbol as this one, since they must stay equal."""
        declared, shape = self._inputs.get(name), self.old[name].shape
        dims = (dims_of(declared.type) if declared else None) or ()
        if len(dims) == len(shape) and isinstance(symbol := dims[axis], str):
            return self._symbols.setdefault((symbol, shape[axis]), (name, axis))
        return name, axis

    def described(self, name: str) -> Value | None:
        return Value(self.old[name].dtype, self.shape(name) or (), None) if name in self.old else None
