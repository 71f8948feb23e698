"""Learn where a toolchain refuses a seam, which is a wide layer that hands its result to a narrow one."""

import re

from bisect_nn.layerwise.layers import Layers


class Seams:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._with_readers = [layers.with_readers(layer) for layer in range(len(layers))]
        self._refused: set[str] = set()
        """The op types after which no seam is made."""

    def learn(self, wide: frozenset[int], failure: str) -> bool:
        """Whether the failure of a run with these layers wide names a seam. Its like is then avoided."""
        index = self._layers.model.index
        named = [
            (len(name), layer)
            for layer in wide
            if not self._with_readers[layer] <= wide
            for at in self._layers.nodes[layer]
            for name in (index.nodes[at].name, *index.writes[at])
            # A quantizer makes its own names by adding a suffix to the model's.
            if name and re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", failure)
        ]
        self._refused.update(self._layers.op_type(layer) for _, layer in sorted(named)[-1:])
        return bool(named)

    def closed(self, wide: frozenset[int]) -> frozenset[int]:
        """The least set that has these layers and no refused seam."""
        refused = (layer for layer in wide if self._layers.op_type(layer) in self._refused)
        wider = wide.union(*(self._with_readers[layer] for layer in refused))
        return wide if wider == wide else self.closed(wider)
