"""Where a toolchain placed a model's nodes, and what it refused to offload."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bisect_nn.failure.likeness import same_statement
from bisect_nn.text.units import counted

IN_A_BODY = "it is in the body of a node that is on the CPU"
"""Stands for the reason of a node that the toolchain was never asked about."""


@dataclass(frozen=True)
class CpuNode:
    name: str
    """The node's name in the model, or else its first output's. A node that the toolchain made has its own."""
    op_type: str
    reason: str = ""
    """The vendor's own words. It is empty if the toolchain gives none."""


@dataclass(frozen=True)
class Offload:
    """Nodes are counted as the toolchain counts them, which is often after its own rewrites."""

    nodes: int
    """The nodes on the accelerator."""
    total: int
    partitions: int | None = None
    """The separate graphs that the accelerator runs. None if the toolchain does not say."""
    cpu: Sequence[CpuNode] = ()
    """It is empty also where the toolchain gives only counts."""

    def __str__(self) -> str:
        parts = f", in {counted(self.partitions, 'partition')}" if self.partitions else ""
        return f"{self.nodes:,} of {counted(self.total, 'node')} offloaded{parts}"


class Refusal(NamedTuple):
    """One reason to leave nodes of one op type on the CPU. Both parts are empty where only counts are known."""

    op_type: str
    statement: str
    """The reason, masked."""

    def matches(self, other: "Refusal") -> bool:
        return self.op_type == other.op_type and same_statement(self.statement, other.statement)
