"""Weighted group testing: find a small failing subset by testing many hypotheses in each run.

A hypothesis, such as "any Softmax" or "this Conv feeding that Add", has a weight and the subsets in which it
occurs. A probe holds one subset of each of about half the hypotheses, by weight. A failure rules out the
other half, and a pass rules out this half. So the runs needed grow with the number of different things in a
model and not with its size, and repeated blocks are never sent.

Only a probe that really failed is ever returned, so wrong weights cost runs and never the result.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

from bisect_nn.failure import Verdict
from bisect_nn.search.ask import Ask
from bisect_nn.search.cut_points import CutPoints
from bisect_nn.search.hypotheses import Hypothesis, Subset

# A probe covers about half of the weight, since its verdict then says most.
_SHARE = 0.5
# The heaviest subsets are also weighed as probes by themselves. If the right one fails, the search is over,
# which is worth this many bits.
_FAVOURITES, _ENDING = 6, 1.5
# The lightest subsets wait for a later probe. They are many, and would make every probe a large one.
_WORTHWHILE = 0.85
# The search stops when the hypotheses left weigh less than these shares of "none of them" and of "all that is kept".
_GIVE_UP, _SETTLE = 0.15, 0.3
# A failure may be flaky, so a pass leaves the probed hypotheses this much of their weight.
_LUCK = 0.01
# Another failure may be hiding the target, so it only scales the probed hypotheses down by this factor. The
# probes after it are smaller, and so less likely to hit it again.
_DOUBT = 0.3
_MAX_UNKNOWN = 10
# A probe of nearly everything would say little by failing. A few items are searched one by one anyway.
_LARGEST, _FEW = 0.7, 8


@dataclass(frozen=True)
class _Belief:
    kept: Subset
    hypotheses: Sequence[Hypothesis]
    elsewhere: float
    cuts: CutPoints
    share: float = _SHARE
    asked: frozenset[Subset] = frozenset()

    def probe(self) -> Subset | None:
        weights: dict[Subset, float] = defaultdict(float)
        for hypothesis in self.hypotheses:
            weights[hypothesis.subsets[0]] += hypothesis.weight
        exact = weights.pop(self.kept, 0.0)
        if not weights or sum(weights.values()) < _GIVE_UP * self.elsewhere + _SETTLE * exact:
            return None
        heaviest = sorted(weights, key=weights.__getitem__, reverse=True)
        favourites = [one for one in heaviest[:_FAVOURITES] if weights[one] > self._total / 20]
        probes = [self._packed(heaviest, weights), *map(self._alone, favourites)]

        def worth(probe: Subset) -> float:
            chance = sum(one.weight for one in self.hypotheses if one.occurs_in(probe)) / self._total
            return _entropy(chance) + _ENDING * weights.get(probe, 0) / self._total

        probes = [probe for probe in probes if probe not in self.asked]
        return max(probes, key=worth) if len(probes) > 1 else next(iter(probes), None)

    @cached_property
    def _total(self) -> float:
        return self.elsewhere + sum(hypothesis.weight for hypothesis in self.hypotheses)

    def _alone(self, subset: Subset) -> Subset:
        padded = frozenset(self.cuts.padded(subset, self.kept, set()))
        return padded if len(padded) < len(self.kept) > _FEW else subset

    def _packed(self, heaviest: Sequence[Subset], weights: Mapping[Subset, float]) -> Subset:
        """Subsets go in, those with the most weight for their size first, until the probe covers its share."""
        most = len(self.kept) - 1 if len(self.kept) <= _FEW else _LARGEST * len(self.kept)
        worthwhile = _leading(heaviest, weights, _WORTHWHILE * sum(weights.values()))
        turn: dict[int, int] = {}
        known: set[int] = set()
        for number, subset in enumerate(sorted(worthwhile, key=lambda one: -weights[one] / len(one))):
            new = self.cuts.padded(subset, self.kept, known)
            if len(known) + len(new) <= most:
                known.update(new)
                turn.update(dict.fromkeys(new, number))
        # A probe also holds hypotheses that it was not packed for.
        gains: dict[int, float] = defaultdict(float)
        for hypothesis in self.hypotheses:
            if turns := [max(map(turn.__getitem__, one)) for one in hypothesis.subsets if one <= known]:
                gains[min(turns)] += hypothesis.weight
        covered, last = 0.0, -1
        for number, gain in sorted(gains.items()):
            if covered and covered + gain / 2 > self.share * self._total:
                break
            covered, last = covered + gain, number
        return frozenset(item for item in turn if turn[item] <= last) or heaviest[0]

    def after(self, probe: Subset, verdict: Verdict) -> "_Belief":
        cuts, asked = self.cuts.after(probe, verdict), self.asked | {probe}
        if verdict is Verdict.SAME:
            inside = [found for one in self.hypotheses if (found := one.within(probe)).subsets]
            share = len(probe) / len(self.kept)
            return _Belief(probe, inside, self.elsewhere * share, cuts, asked=asked)
        factor = _LUCK if verdict is Verdict.PASSES else _DOUBT
        left = [
            replace(one, weight=one.weight * factor) if one.occurs_in(probe) else one
            for one in self.hypotheses
        ]
        if verdict is Verdict.PASSES:
            return replace(self, hypotheses=left, cuts=cuts, asked=asked)
        share = self.share if cuts.suspects else max(self.share / 2, _SHARE / 4)
        return _Belief(self.kept, left, self.elsewhere * _DOUBT, cuts, share, asked)

    def while_passing(self) -> Iterator[Subset]:
        belief = self
        while probe := belief.probe():
            yield probe
            belief = belief.after(probe, Verdict.PASSES)


def _entropy(chance: float) -> float:
    return -sum(part * math.log2(part) for part in (chance, 1 - chance) if part > 0)


def _leading(heaviest: Sequence[Subset], weights: Mapping[Subset, float], wanted: float) -> Iterator[Subset]:
    for subset in heaviest:
        yield subset
        wanted -= weights[subset]
        if wanted <= 0:
            return


def group_test(
    items: Iterable[int],
    hypotheses: Sequence[Hypothesis],
    elsewhere: float,
    ask: Ask[Subset],
    cuts: CutPoints | None = None,
) -> Subset:
    """Find a failing subset of `items`, which fail.

    `elsewhere` is the weight of the chance that no hypothesis is right.
    """
    belief = _Belief(frozenset(items), hypotheses, elsewhere, cuts or CutPoints())
    unknown = 0
    while unknown < _MAX_UNKNOWN:
        with closing(ask(belief.while_passing())) as verdicts:
            for probe, verdict in verdicts:
                belief = belief.after(probe, verdict)
                if verdict is not Verdict.PASSES:
                    unknown += not verdict.is_resolved
                    break
            else:
                break
    return belief.kept
