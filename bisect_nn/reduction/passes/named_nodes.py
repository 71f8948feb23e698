"""Search upstream from the nodes that the log names, or that the toolchain was visiting.

A node often fails for what was done to its operands, some way before it. A model of only the node and its
ancestors has no other outputs, which toolchains may refuse for reasons of their own.
"""

from collections.abc import Collection

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir.index import Index
from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.bypass import bypassed
from bisect_nn.reduction.passes.log_hints import hints_in
from bisect_nn.reduction.passes.node_groups import NodeGroups
from bisect_nn.search import Ask, first, least, minimise

_MAX_NAMED, _MAX_ENDS = 3, 2
_NEAR, _FAR = 2, 12
# A model this small is searched as quickly without the log.
_WORTH_IT = 12


def trace_named_nodes(problem: Problem) -> None:
    base, index = problem.best, problem.best.index
    hints = hints_in(problem.best_outcome, index)
    named = hints.nodes or hints.visited
    if not 0 < len(named) <= _MAX_NAMED or len(index.units) < _WORTH_IT:
        return
    groups = NodeGroups(index)
    ask: Ask[int] = problem.asker(lambda depth: cut(base, groups.members(_ancestors(index, named, depth))))
    if first(ask, (0, _NEAR, _FAR)) != _FAR:
        return
    depth = least(_NEAR + 1, _FAR, ask)
    # One of the farthest nodes is needed, and often nothing between.
    farthest = sorted(_ancestors(index, named, depth) - _ancestors(index, named, depth - 1))
    if not problem.offer(bypassed(base, groups.members([at, *named])) for at in farthest[:_MAX_ENDS]):
        _shorten_paths(problem, {name for at in named for name in index.writes[at]})


def _shorten_paths(problem: Problem, ends: set[str]) -> None:
    base, index = problem.best, problem.best.index
    named = {at for at in index.units if not ends.isdisjoint(index.writes[at])}

    def leading_there(keep: list[int]) -> Candidate | None:
        model = bypassed(base, named.union(keep)) or cut(base, named.union(keep))
        if model is None:
            return None
        last = {model.index.producer[name] for name in ends}
        return cut(model, _ancestors(model.index, last, len(model.index.units)))

    others = [at for at in index.units if at not in named]
    minimise(others, problem.asker(leading_there), chunk=len(others) // 2)


def _ancestors(index: Index, nodes: Collection[int], depth: int) -> set[int]:
    """These nodes, and those at most `depth` edges above them."""
    found, level = set(nodes), set(nodes)
    for _ in range(depth):
        level = {parent for at in level for parent in index.parents(at)} - found
        found |= level
    return found
