"""What a fault may lie in, for group testing."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

Subset = frozenset[int]


@dataclass(frozen=True, slots=True)
class Hypothesis:
    weight: float
    subsets: Sequence[Subset]
    """The subsets in which it occurs, best first."""

    def occurs_in(self, items: Subset) -> bool:
        return any(subset <= items for subset in self.subsets)

    def within(self, items: Subset) -> "Hypothesis":
        """The same, with only the subsets among these items."""
        return Hypothesis(self.weight, [subset for subset in self.subsets if subset <= items])


@dataclass(frozen=True, slots=True)
class Spread(Hypothesis):
    """A hypothesis with too many subsets to list. It has only the best, and a way to find another."""

    key: Hashable
    survey: Callable[[Subset], Mapping[Hashable, Subset]]
    """Gives the best subset of each such hypothesis that occurs among some items."""

    def occurs_in(self, items: Subset) -> bool:
        return self.key in self.survey(items)

    def within(self, items: Subset) -> "Spread":
        found = self.survey(items).get(self.key)
        return replace(self, subsets=[found] if found else [])
