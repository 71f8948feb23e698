"""Nodes that are best kept together while the search is still coarse."""

from collections.abc import Iterable
from functools import cached_property

from bisect_nn.graph.ir.index import Index

_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


class NodeGroups:
    """Groups each main node, called an anchor, with its satellites.

    Those are its Q/DQ pairs, and the nodes that compute its constants and shapes. An NPU compiler takes an op
    without its Q/DQ pair for a float op, and so fails differently or not at all.
    """

    def __init__(self, index: Index, together: bool = True) -> None:
        self.index = index

        def is_satellite(at: int) -> bool:
            helper = index.nodes[at].op_type in _QUANTIZERS or index.folded.issuperset(index.writes[at])
            return helper and (bool(index.children(at)) or index.nodes[at].op_type in _QUANTIZERS)

        satellites = {at for at in index.units if together and is_satellite(at)}
        self.satellites = satellites if len(satellites) < len(index.units) else set()
        self.anchors = [at for at in index.units if at not in self.satellites]

    @cached_property
    def each_group(self) -> list[list[int]]:
        """The members of each anchor's group."""
        return [sorted(self.members([at])) if self.satellites else [at] for at in self.anchors]

    @cached_property
    def feeders(self) -> list[list[int]]:
        """The parents of each anchor, by their positions in `anchors`."""
        rank_of = {at: rank for rank, at in enumerate(self.anchors)}
        return [[rank_of[parent] for parent in self.parents(at)] for at in self.anchors]

    def members(self, anchors: Iterable[int]) -> set[int]:
        index, found = self.index, set(anchors)
        pending = list(found)
        for anchor in list(found):
            after = [at for at in index.children(anchor) if self._is_quantizer(at)]
            found.update(after, (last for at in after for last in index.children(at) if self._is_final(last)))
        while pending:
            for parent in index.parents(pending.pop()):
                if parent in self.satellites and parent not in found:
                    found.add(parent)
                    pending.append(parent)
        return found

    def parents(self, anchor: int) -> list[int]:
        """The anchors whose data it reads, looking through Q/DQ pairs."""
        found, pending = [], self.index.parents(anchor)[::-1]
        while pending:
            if (at := pending.pop()) not in self.satellites:
                found.append(at)
            elif self._is_quantizer(at):
                pending += self.index.parents(at)
        return list(dict.fromkeys(found))

    def _is_quantizer(self, at: int) -> bool:
        return at in self.satellites and self.index.nodes[at].op_type in _QUANTIZERS

    def _is_final(self, at: int) -> bool:
        return self._is_quantizer(at) and not self.index.children(at)
