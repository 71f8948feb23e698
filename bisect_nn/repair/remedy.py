"""What a strategy is given, and the remedies that it proposes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bisect_nn.failure import Outcome
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.pattern import Place
from bisect_nn.repair.selection import select
from bisect_nn.repair.step import Step
from bisect_nn.toolchain.registry.manifest import Option

SPLIT, PRECISION = ALLOWANCES = "split", "precision"
"""What --allow takes."""
FEWER_OUTPUTS = "fewer outputs"
"""A workaround may drop an output, and `fix` may not."""


@dataclass(frozen=True)
class Pattern:
    """A small model that fails as the whole does. A `Place` maps its nodes to the whole model's."""

    small: Candidate
    known: Sequence[Place]
    """The places that are known to fail, starting with the one that `small` came from."""
    likely: Sequence[Place]
    """Those, and the places that look as if they would."""
    possible: Sequence[Place]
    """All places with the same ops, types and wiring."""


@dataclass(frozen=True)
class Case:
    model: Candidate
    """The whole model, with the steps so far."""
    outcome: Outcome
    option_specs: Mapping[str, Option]
    options: Mapping[str, str]
    """The toolchain's present options, including defaults."""
    precision: str
    allow: frozenset[str] = frozenset()
    pattern: Pattern | None = None
    """None until the failure has been located, and if that came to nothing."""

    @property
    def culprits(self) -> list[int]:
        """The nodes of the whole model at the places that are known to fail."""
        places = self.pattern.known if self.pattern else ()
        return sorted({at for place in places for at in place.values()})


@dataclass(frozen=True)
class Remedy:
    steps: Sequence[Step]
    at: Sequence[int] = ()
    """The nodes of the pattern that the last step is about, if any. It is made wherever the pattern occurs."""
    sparing: bool = False
    """True if each place has a cost, so that the remedy should be applied to as few as possible."""
    screen: bool = True
    """Whether a run of the small model can rule the remedy out, by failing as before."""
    group: object = None
    """Remedies of one group have the same effect. Only the first that passes screening is tried in full."""
    prepares: bool = False
    """True if it may open the way for other remedies, even where the failure stays the same."""

    @property
    def text(self) -> str:
        return ", then ".join(step.change for step in self.steps)

    def placed(self, model: Candidate, places: Iterable[Place]) -> list[Step]:
        *first, last = self.steps
        positions = (place[at] for place in places for at in self.at if at in place)
        return [*first, replace(last, nodes=select(model, positions)) if self.at else last]


Strategy = Callable[[Case], Iterator[Remedy]]
