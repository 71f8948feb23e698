"""A run's offload as it is stored, and what counts as a drop from one night to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bisect_nn.failure import Classifier, Observation
from bisect_nn.failure.offload import Offload, Refusal


@dataclass(frozen=True)
class Refused:
    refusal: Refusal
    nodes: int
    reason: str


@dataclass(frozen=True)
class Placement:
    nodes: int
    total: int
    partitions: int | None = None
    refused: Sequence[Refused] = ()

    @classmethod
    def of(cls, seen: Observation, classifier: Classifier) -> "Placement | None":
        if (offload := seen.offload) is None:
            return None
        groups = classifier.refusals(seen).items()
        refused = [Refused(key, len(nodes), nodes[0].reason if nodes else "") for key, nodes in groups]
        return cls(offload.nodes, offload.total, offload.partitions, refused)

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> "Placement":
        refused = [Refused(**{**one, "refusal": Refusal(*one["refusal"])}) for one in table["refused"]]
        return cls(**{**table, "refused": refused})

    def drop_from(self, floor: "Placement") -> str:
        """What has got worse, if anything.

        Toolchains count nodes after their own fusions, and a new export may have fewer, so a lower count alone
        is no drop. The share must fall, and more nodes must be left on the CPU.
        """
        share_fell = self.nodes * floor.total < floor.nodes * self.total
        if (share_fell and self._on_cpu > floor._on_cpu) or self.nodes == 0 < floor.nodes:
            return (
                f"offloaded nodes dropped from {floor.nodes} of {floor.total} to {self.nodes} of {self.total}"
            )
        if floor.partitions and self.partitions and self.partitions > floor.partitions:
            return f"partitions rose from {floor.partitions} to {self.partitions}"
        return ""

    def news_since(self, floor: "Placement") -> Refused | None:
        """The refusal to reduce: one that is new, or else the one that has gained the most nodes."""

        def newness(one: Refused) -> tuple[bool, int]:
            before = sum(old.nodes for old in floor.refused if old.refusal.matches(one.refusal))
            return not before, one.nodes - before

        return max(self.refused, key=newness, default=None)

    @property
    def offload(self) -> Offload:
        return Offload(self.nodes, self.total, self.partitions)

    @property
    def _on_cpu(self) -> int:
        return self.total - self.nodes
