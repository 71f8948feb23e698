"""Hypotheses about faults that need nodes which are not neighbours: two anywhere, three alike, or a path."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

from bisect_nn.search import Spread, Subset

_WEIGHTS = {"two": 0.05, "alike": 0.03, "path": 0.04}
# With more classes or nodes than this allows, listing the pairs or paths would take longer than it saves.
_MOST_CLASSES, _MOST_STEPS = 80, 4_000_000


def far_hypotheses(parents: Sequence[Sequence[int]], labels: Sequence[int], share: float) -> Iterator[Spread]:
    """`labels` has the class of each node, in topological order. All weights are scaled by `share`."""
    classes = len(set(labels))
    if classes > _MOST_CLASSES:
        return

    @lru_cache(maxsize=8)
    def survey(nodes: Subset) -> dict[Hashable, Subset]:
        members: dict[int, list[int]] = defaultdict(list)
        for node in sorted(nodes):
            members[labels[node]].append(node)
        found = dict(_anywhere(members))
        if classes**2 * len(labels) <= _MOST_STEPS:
            found.update(_paths(sorted(nodes), parents, labels, list(members)))
        return found

    everywhere = survey(frozenset(range(len(labels))))
    counts = Counter(map(_kind, everywhere))
    for key, subset in everywhere.items():
        yield Spread(share * _WEIGHTS[_kind(key)] / counts[_kind(key)], [subset], key, survey)


def _kind(key: Hashable) -> str:
    assert isinstance(key, tuple)
    return str(key[0])


def _anywhere(members: dict[int, list[int]]) -> Iterator[tuple[Hashable, Subset]]:
    for one, other in itertools.combinations(sorted(members), 2):
        yield ("two", one, other), frozenset([members[one][0], members[other][0]])
    for label, nodes in members.items():
        yield from (
            (("alike", label, count), frozenset(nodes[:count])) for count in (2, 3) if count <= len(nodes)
        )


def _paths(
    nodes: Sequence[int], parents: Sequence[Sequence[int]], labels: Sequence[int], starts: Sequence[int]
) -> Iterator[tuple[Hashable, Subset]]:
    """The shortest path from each class to each other."""
    for start in starts:
        length: dict[int, int] = {}
        came_from: dict[int, int] = {}
        nearest: dict[int, int] = {}
        for node in nodes:
            if labels[node] == start:
                length[node] = 0
            elif reached := [parent for parent in parents[node] if parent in length]:
                came_from[node] = min(reached, key=length.__getitem__)
                length[node] = length[came_from[node]] + 1
                if length[node] < length[nearest.setdefault(labels[node], node)]:
                    nearest[labels[node]] = node
        for end, node in nearest.items():
            path = [node]
            while path[-1] in came_from:
                path.append(came_from[path[-1]])
            yield ("path", start, end), frozenset(path)
