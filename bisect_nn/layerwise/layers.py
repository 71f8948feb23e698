"""Group a model's nodes into layers, which are what a toolchain can put in higher precision."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.index import label
from bisect_nn.precision.rounding import Rounding
from bisect_nn.precision.tensors import float_type

FUSED = frozenset({"Relu", "Clip", "BatchNormalization"})
"""A toolchain makes one op of these and the node before them."""
MOVERS = frozenset(
    "DepthToSpace Dropout Expand Flatten Gather Identity MaxPool Reshape Slice SpaceToDepth Split Squeeze Tile "
    "Transpose Unsqueeze".split()
)
"""These only move or pick the values of their first input."""


@dataclass(frozen=True)
class Link:
    """Rounded tensors that the same layers touch. They are in higher precision only if all those layers are."""

    tensors: tuple[str, ...]
    layers: frozenset[int]
    owner: int
    """The layer that makes them. For a weight or an input, the first that reads it."""


class Layers:
    """Layers are numbered in the graph's order. Nodes that touch no rounded tensor are in none."""

    def __init__(
        self, model: Candidate, roundings: Mapping[str, Rounding], together: Iterable[Collection[str]] = ()
    ) -> None:
        """The nodes that make each group of tensors in `together` are one layer."""
        self.model, self.roundings = model, roundings
        index = self._index = model.index
        self._leader = {at: at for at in index.units}
        self._join_nodes(together)
        touching = {name: [self._find(at) for at in self._nodes_at(name)] for name in roundings}
        used = {leader for leaders in touching.values() for leader in leaders}
        number = {at: n for n, at in enumerate(at for at in index.units if at in used)}
        self.nodes: list[list[int]] = [[at] for at in number]
        """Each layer's nodes, with the main one first."""
        for at in index.units:
            if (leader := self._find(at)) != at and leader in number:
                self.nodes[number[leader]].append(at)
        links: dict[tuple[int, frozenset[int]], list[str]] = {}
        for name, leaders in touching.items():
            if leaders:
                links.setdefault(
                    (number[leaders[0]], frozenset(map(number.__getitem__, leaders))), []
                ).append(name)
        self.links = [
            Link(tuple(links[key]), key[1], key[0]) for key in sorted(links, key=lambda key: key[0])
        ]

    def __len__(self) -> int:
        return len(self.nodes)

    def labels(self, chosen: Iterable[int]) -> list[str]:
        """The names of these layers' nodes."""
        return [label(self._index.nodes[at]) for layer in sorted(chosen) for at in self.nodes[layer]]

    def with_constants(self, wide: Collection[int]) -> list[str]:
        """The names of these layers' nodes, and of the `Constant` nodes that hold only their weights."""
        index = self._index
        holders = (index.producer.get(name, -1) for name in self.wide_tensors(wide))
        return [*self.labels(wide), *(label(index.nodes[at]) for at in holders if at in index.constant_nodes)]

    def op_type(self, layer: int) -> str:
        return self._index.nodes[self.nodes[layer][0]].op_type

    def result(self, layer: int) -> str:
        """The first of the layer's activations that is rounded, which comes after all that is fused."""
        written = [name for at in self.nodes[layer] for name in self._index.writes[at]]
        return next(
            (name for name in written if name in self.roundings and name not in self._index.folded),
            written[0],
        )

    def own_tensors(self, layer: int) -> set[str]:
        return {name for link in self.links if link.owner == layer for name in link.tensors}

    def with_readers(self, layer: int) -> frozenset[int]:
        """The layers to widen so that none of this one's own tensors is rounded."""
        return frozenset({layer}).union(*(link.layers for link in self.links if link.owner == layer))

    def wide_tensors(self, wide: Collection[int]) -> list[str]:
        return [name for link in self.links if link.layers.issubset(wide) for name in link.tensors]

    def rounded_tensors(self, wide: Collection[int]) -> list[str]:
        return [name for link in self.links if not link.layers.issubset(wide) for name in link.tensors]

    def _nodes_at(self, name: str) -> list[int]:
        """The node that makes a tensor, and those that read more of it than its shape."""
        index = self._index
        maker = [] if name in index.constants or name not in index.producer else [index.producer[name]]
        return maker + [
            at for at in index.consumers.get(name, ()) if index.nodes[at].op_type not in ("Shape", "Size")
        ]

    def _join_nodes(self, together: Iterable[Collection[str]]) -> None:
        index, roundings = self._index, self.roundings
        for at in reversed(index.units):
            name = next(iter(index.writes[at]), "")
            readers = self._nodes_at(name)[1:]
            if not readers or float_type(self.model, name) is None:
                continue
            if name in index.folded:  # It prepares a weight.
                self._join(readers[0], at)
            elif name not in roundings and all(index.nodes[one].op_type in FUSED for one in readers):
                for reader in readers:
                    self._join(at, reader)
        results: dict[int, list[Rounding]] = {}
        for name in roundings.keys() & index.producer.keys() - index.folded:
            results.setdefault(self._find(index.producer[name]), []).append(roundings[name])
        # A mover rounds again to the grid that its input is on, so it would undo any gain before it.
        for at in (at for at in index.units if index.nodes[at].op_type in MOVERS):
            source = index.nodes[at].input[0]
            is_computed = source in roundings and source in index.producer and source not in index.folded
            if is_computed and all(one == roundings[source] for one in results.get(at, ())):
                self._join(index.producer[source], at)
        for names in together:
            makers = [
                index.producer[name] for name in names if name in index.producer and name not in index.folded
            ]
            for at in makers[1:]:
                self._join(makers[0], at)

    def _join(self, main: int, other: int) -> None:
        self._leader[self._find(other)] = self._find(main)

    def _find(self, at: int) -> int:
        while self._leader[at] != at:
            at = self._leader[at]
        return at
