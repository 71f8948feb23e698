"""Weighted group testing over nodes, which finds a fault of a few neighbouring nodes in about ten runs.

Each small pattern of nodes gives four hypotheses: that the fault lies in its op types alone, in those with
their attributes and types, in those with their shapes too, or in that very place. The search itself is in
`search/group_testing.py`.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.values import Value
from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.far_patterns import far_hypotheses
from bisect_nn.reduction.passes.log_hints import LogHints, hints_in
from bisect_nn.reduction.passes.node_classes import Classes, Describe, classes_of
from bisect_nn.reduction.passes.node_groups import NodeGroups
from bisect_nn.search import Ask, CutPoints, Hypothesis, group_test

# These are the prior weights of the hypotheses. They are estimates, and wrong ones cost only runs.
_PATTERNS = {"node": 0.40, "pair": 0.20, "chain": 0.15, "long chain": 0.06, "fan-in": 0.05, "fan-out": 0.03}
_DETAIL = (0.35, 0.35, 0.22, 0.08)
_LARGEST, _FULLEST = 0.06, 0.004
_SATELLITES = 0.04
_FAR_DETAIL = (0.7, 0.3)
_ELSEWHERE = 0.03
_NAMED, _OP_NAMED = 3.0, 2.0
_MAX_BRANCHES = 3
_MAX_FAN = 12
_FEW = 6

Pattern = tuple[int, ...]


def group_test_nodes(problem: Problem) -> None:
    _group_test(problem, NodeGroups(problem.best.index))
    groups = NodeGroups(problem.best.index)
    # With many anchors left the fault is not a local one, and taking the groups apart would not show it.
    if groups.satellites and len(groups.anchors) <= _FEW:
        _group_test(problem, NodeGroups(problem.best.index, together=False))


def _group_test(problem: Problem, groups: NodeGroups) -> None:
    base = problem.best
    search_groups(problem, groups, base.reference.describe, lambda keep: cut(base, keep))


def search_groups(
    problem: Problem, groups: NodeGroups, describe: Describe, build: Callable[[set[int]], Candidate | None]
) -> list[int]:
    """Search the nodes of a graph or subgraph, of which `build` keeps some. Returns those that are left."""
    anchors = groups.anchors
    if len(anchors) > 1:
        classes, hints = classes_of(groups, describe), hints_in(problem.best_outcome, groups.index)
        hypotheses = list(_hypotheses(describe, groups, classes, hints))
        ask: Ask[frozenset[int]] = problem.asker(
            lambda ranks: build(groups.members(anchors[r] for r in ranks))
        )
        left = group_test(
            range(len(anchors)), hypotheses, _ELSEWHERE, ask, CutPoints(groups.feeders, classes.op)
        )
        if len(left) < len(anchors):
            return sorted(groups.members(anchors[rank] for rank in left))
    return groups.index.units


def _hypotheses(
    describe: Describe, groups: NodeGroups, classes: Classes, hints: LogHints
) -> Iterator[Hypothesis]:
    """The hypotheses for this model. Their subsets hold positions in `groups.anchors`."""
    index, members = groups.index, groups.each_group
    named = {rank for rank, nodes in enumerate(members) if not hints.nodes.isdisjoint(nodes)}
    op_named = {
        r for r, nodes in enumerate(members) if any(index.nodes[at].op_type in hints.op_types for at in nodes)
    }
    elements = [_elements(index, describe, at) for at in groups.anchors]
    for kind, patterns in _patterns(groups).items():
        yield from _fullest(groups, patterns, elements)
        places = {pattern: frozenset(pattern) for pattern in patterns}
        for share, labels in zip(_DETAIL, classes, strict=True):
            alike: dict[Pattern, list[frozenset[int]]] = defaultdict(list)
            for pattern, place in places.items():
                alike[tuple([labels[rank] for rank in pattern])].append(place)
            weight = _PATTERNS[kind] * share
            hinted = sum(not op_named.isdisjoint(found[0]) for found in alike.values())
            for found in alike.values():
                bonus = 0 if op_named.isdisjoint(found[0]) else _OP_NAMED / hinted / len(found[0])
                yield Hypothesis(weight * (1 / len(alike) + bonus), found)
        around = [place for place in places.values() if not named.isdisjoint(place)]
        yield from (Hypothesis(_NAMED * _PATTERNS[kind] / len(around), [place]) for place in around)
    # A size limit is met first by the largest node of its kind.
    by_size = sorted(range(len(members)), key=elements.__getitem__)
    largest = {classes.op[rank]: rank for rank in by_size}
    yield from (Hypothesis(_LARGEST / len(largest), [frozenset([rank])]) for rank in largest.values())
    yield from _among_satellites(groups)
    for share, labels in zip(_FAR_DETAIL, classes, strict=False):
        yield from far_hypotheses(groups.feeders, labels, share)


def _fullest(groups: NodeGroups, patterns: list[Pattern], elements: list[int]) -> Iterator[Hypothesis]:
    """Memory runs out first in the pattern with the largest tensors, whose result must have a reader to be held."""
    for pattern in heapq.nlargest(2, patterns, key=lambda one: sum(elements[rank] for rank in one)):
        readers = [rank for rank, feeders in enumerate(groups.feeders) if pattern[-1] in feeders]
        yield Hypothesis(_FULLEST, [frozenset([*pattern, *readers[:1]])])


def _among_satellites(groups: NodeGroups) -> Iterator[Hypothesis]:
    """For each op that satellites have, that the fault lies in it. The smallest group with one comes first."""
    holders: dict[str, list[frozenset[int]]] = defaultdict(list)
    for rank, group in sorted(enumerate(groups.each_group), key=lambda pair: len(pair[1])):
        for op in sorted({groups.index.nodes[at].op_type for at in group if at in groups.satellites}):
            holders[op].append(frozenset([rank]))
    return (Hypothesis(_SATELLITES / max(len(holders), 4), found) for found in holders.values())


def _patterns(groups: NodeGroups) -> dict[str, list[Pattern]]:
    """The model's small patterns by kind, each kind in the order of the patterns' last nodes."""
    parents = groups.feeders
    children = defaultdict(list)
    for rank, above in enumerate(parents):
        for parent in above:
            children[parent].append(rank)
    found: dict[str, list[Pattern]] = {"node": [(rank,) for rank in range(len(parents))]}
    for shorter, longer in (("node", "pair"), ("pair", "chain"), ("chain", "long chain")):
        found[longer] = [(up, *chain) for chain in found[shorter] for up in parents[chain[0]][:_MAX_BRANCHES]]
    found["fan-in"] = [(*above, rank) for rank, above in enumerate(parents) if 1 < len(above) <= _MAX_FAN]
    found["fan-out"] = sorted(
        ((r, *below) for r, below in children.items() if 1 < len(below) <= _MAX_FAN), key=max
    )
    return found


def _elements(index: Index, describe: Describe, at: int) -> int:
    values = map(describe, (*index.reads[at], *index.writes[at]))
    return sum(value.size for value in values if isinstance(value, Value))
