"""Keep probes clear of a second failure that only a cut makes.

A toolchain may refuse some kind of item once it has lost what fed it. That failure hides the one that is looked
for, so a probe gets the feeders of every item whose kind is under suspicion.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_nn.failure import Verdict
from bisect_nn.search.hypotheses import Subset

# When this many padded probes have failed otherwise all the same, the cuts are not the cause.
_MOST_MISSES = 2


@dataclass(frozen=True)
class CutPoints:
    feeders: Sequence[Sequence[int]] = ()
    kinds: Sequence[int] = ()
    cleared: frozenset[int] = frozenset()
    suspects: frozenset[int] = frozenset()
    misses: int = 0

    def after(self, probe: Subset, verdict: Verdict) -> "CutPoints":
        if not self.feeders:
            return self
        cut = frozenset(self.kinds[item] for item in probe if not probe.issuperset(self.feeders[item]))
        if verdict.is_resolved:
            return replace(self, cleared=self.cleared | cut, suspects=self.suspects - cut)
        misses = self.misses + bool(self.suspects and self.suspects.isdisjoint(cut))
        suspects = (self.suspects & cut) or (self.suspects | cut) - self.cleared
        return replace(self, suspects=suspects if misses < _MOST_MISSES else frozenset(), misses=misses)

    def padded(self, subset: Subset, within: Subset, known: set[int]) -> list[int]:
        """The items of `subset` and the feeders that they need, but for those that are `known`."""
        found = [item for item in sorted(subset) if item not in known]
        seen = set(found)
        for item in found if self.suspects else ():
            for feeder in self.feeders[item] if self.kinds[item] in self.suspects else ():
                if feeder in within and feeder not in known and feeder not in seen:
                    seen.add(feeder)
                    found.append(feeder)
        return found
