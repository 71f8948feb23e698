"""The activations of one reference run: every tensor's type and shape, and as much data as there is room for."""

from collections.abc import Collection, Iterable, Mapping

from bisect_nn.graph.ir.values import Datum, Value

ROOM = 256 << 20
"""The bytes of activations that stay in scratch in case a cut needs them."""
# The room grows to hold this many of the largest tensor, or each cut would be computed from the model's inputs.
_LARGEST_KEPT = 4


def bytes_in(datum: Datum) -> int:
    return sum(value.nbytes for value in (datum if isinstance(datum, tuple) else (datum,)) if value)


class Store:
    def __init__(self, sample: Mapping[str, Datum]) -> None:
        self.known: dict[str, Datum] = dict(sample)
        self._spare: dict[str, int] = {}
        """The size of each tensor whose data can be dropped and computed again, the longest unused first."""
        self._largest = self._used = 0

    @property
    def free(self) -> int:
        return max(ROOM, _LARGEST_KEPT * self._largest) - self._used

    def lacks(self, name: str) -> bool:
        """Whether this is an activation whose data is not at hand."""
        datum = self.known.get(name)
        return isinstance(datum, Value) and datum.data is None

    def put(self, name: str, datum: Datum, repeatable: bool) -> None:
        self._used -= self._spare.pop(name, 0)
        self.known[name] = datum
        if isinstance(datum, Value):
            self._largest = max(self._largest, datum.nbytes)
            if repeatable and datum.data is not None:
                self._spare[name] = datum.nbytes
                self._used += datum.nbytes

    def touch(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._spare:
                self._spare[name] = self._spare.pop(name)

    def trim(self, live: Collection[str]) -> None:
        """Drop data until the rest fits. A file goes when no candidate holds a value from it either."""
        for name in list(self._spare) if self.free < 0 else ():
            if self.free < 0 and name not in live and isinstance(value := self.known[name], Value):
                self.put(name, Value(value.dtype, value.shape, None), repeatable=True)
