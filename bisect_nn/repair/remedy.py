"""What a strategy is given, and the remedies that it proposes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.pattern import Place
from bisect_nn.repair.patch import Patch
from bisect_nn.toolchain.registry.manifest import Option


@dataclass(frozen=True)
class Case:
    small: Candidate
    """The reduced model. Remedies refer to its nodes, and a `Place` maps those to the original's."""
    original: Candidate
    option_specs: Mapping[str, Option]
    options: Mapping[str, str]
    """The toolchain's present options, including defaults."""


@dataclass(frozen=True)
class Remedy:
    """One change to the model or to the backend's options, made at the places where the pattern occurs."""

    kind: str
    text: str
    patch: Callable[[Patch, Place], None] | None = None
    options: Callable[[Sequence[Place]], Mapping[str, str]] | None = None
    cost: str = ""
    """Any cost besides added nodes and nodes on the CPU, which are counted."""
    sparing: bool = False
    """True if each place has a cost, so that the remedy should be applied to as few as possible."""
    screen: bool = True
    """Whether a run of the reduced model can rule the remedy out, by failing as before."""
    group: object = None
    """Remedies of one group have the same effect.

    Only the first that passes screening is tried on the whole model.
    """


Strategy = Callable[[Case], Iterator[Remedy]]
