"""One failure, reduced: what a reduction hands to the bundle and to the search for a workaround."""

from collections.abc import Sequence
from dataclasses import dataclass

from bisect_nn.bundle.explanation import Explanation, Occurrence
from bisect_nn.failure import Outcome, Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.index import label
from bisect_nn.graph.pattern import Place


@dataclass(frozen=True)
class Site:
    """A place where the reduced model's pattern stands in the original."""

    place: Place
    verdict: Verdict | None = None
    """The verdict on these nodes cut out by themselves, or None if they were not run."""
    matches_in_full: bool = False
    listed: bool = True
    """False for a look-alike that the user need not hear of. A remedy is still applied there."""

    def described(self, original: Candidate) -> Occurrence:
        positions = sorted(set(self.place.values()))
        return Occurrence(
            [label(original.index.nodes[at]) for at in positions], self.verdict, self.matches_in_full
        )


@dataclass(frozen=True)
class Repro:
    original: Candidate
    model: Candidate
    """The reduced model, scrubbed."""
    outcome: Outcome
    """The latest run in which `model` failed."""
    backtrace: Sequence[str]
    reproduced: tuple[int, int]
    """The number of runs in which `model` failed, and the number of runs tried."""
    minimal: bool
    kept: Sequence[str]
    """All of the user's names and values that `model` still holds."""
    warnings: Sequence[str]
    explanation: Explanation = Explanation()  # noqa: RUF009
    passing: Candidate | None = None
    """The nearest model that passes. It is made from `model`, so it is as safe to post."""
    sites: Sequence[Site] = ()
    experiment_models: Sequence[Candidate] = ()
    """The model that each of the explanation's experiments ran, in their order."""
    stopped_early: bool = False
    """True if the search may not have run to its end, so that no node can be blamed."""
    kept_values: int = 0
    """How many of the weights' and inputs' values the failure needs, and `model` still holds."""
    unscrubbed_by: Sequence[str] = ()
    """The flags with which the user turned a part of scrubbing off."""

    @property
    def removed_names(self) -> set[str]:
        """The original's names that the model no longer has."""
        return self.original.names() - self.model.names()
