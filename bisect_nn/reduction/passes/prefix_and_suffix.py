"""Binary search for the last and the first node that a fault needs, when it spans more than a few neighbours."""

from collections.abc import Sequence

from bisect_nn.graph.edit.cut import cut
from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.node_classes import classes_of
from bisect_nn.reduction.passes.node_groups import NodeGroups
from bisect_nn.search import Ask, least

_WORTH_IT = 7


def bisect_prefix_and_suffix(problem: Problem) -> None:
    base, groups = problem.best, NodeGroups(problem.best.index)
    anchors = groups.anchors
    if len(anchors) < _WORTH_IT:
        return
    ops, forms, *_ = classes_of(groups, base.reference.describe)
    # A prefix has no cut inputs, so it also gets past toolchains that choke on those.
    prefixes: Ask[int] = problem.asker(lambda count: cut(base, groups.members(anchors[:count])))
    end = least(1, len(anchors), prefixes, weights=_chances(ops, forms))
    suffixes: Ask[int] = problem.asker(lambda count: cut(base, groups.members(anchors[end - count : end])))
    length = least(1, end, suffixes, weights=_chances(ops[:end][::-1], forms[:end][::-1]))
    if length > 2:
        problem.offer([cut(base, groups.members([anchors[end - length], anchors[end - 1]]))])


def _chances(*levels: Sequence[int]) -> list[float]:
    """For each count of nodes, how likely it is the least that fails. It often ends at the first of its class."""
    chances = [0.0] + [1 / len(levels[0])] * len(levels[0])
    for labels in levels:
        firsts = {label: count for count, label in reversed(list(enumerate(labels, 1)))}
        for count in firsts.values():
            chances[count] += 1 / len(firsts)
    return chances
