"""Try a node that the toolchain says it left on the CPU, by itself."""

from collections.abc import Sequence

from bisect_nn.failure.offload import CpuNode
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.log_hints import refused_positions
from bisect_nn.reduction.passes.node_groups import NodeGroups

_TRIES = 2


def isolate_refused_nodes(problem: Problem) -> None:
    problem.offer(each_alone(problem.best, problem.best_outcome.refused))


def each_alone(model: Candidate, refused: Sequence[CpuNode]) -> list[Candidate | None]:
    """The first few of these nodes, each with only the nodes that are one op with it."""
    positions = refused_positions(refused, model.index)[:_TRIES]
    return [cut(model, NodeGroups(model.index).members({at})) for at in positions]
