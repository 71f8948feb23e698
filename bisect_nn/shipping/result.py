"""What `fix` returns. It has the user's names in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisect_nn.failure.accuracy import Accuracy
from bisect_nn.failure.offload import Offload
from bisect_nn.repair.result import Attempt


@dataclass(frozen=True)
class FixStep:
    kind: str
    change: str
    cause: str
    """The failure that it was taken against."""
    cost: str
    narrows: str
    """What the model no longer accepts. Empty if it accepts all that it did."""
    options: Mapping[str, str]


@dataclass(frozen=True)
class Split:
    """The models that run on the CPU, and the script that joins them to the toolchain's."""

    before: Path | None
    after: Path | None
    script: Path


@dataclass(frozen=True)
class Ticket:
    """The bundle for one cause."""

    failure: str
    bundle: Path
    archive: Path
    safe_to_post: bool


@dataclass(frozen=True)
class Fix:
    passes: bool
    """True if the written file has passed on the toolchain, with `options`."""
    model: Path
    """The model to ship. Unless `passes`, it is the progress so far."""
    options: Mapping[str, str]
    """All to give to --option: the user's own, and those that the steps set."""
    steps: Sequence[FixStep]
    remaining: str
    """The failure that is left, with its nodes if they are known. Empty if `passes`."""
    runs: int = 0
    whole_runs: int = 0
    """How many of the runs were of a whole model. Those for the bundles are not among them."""
    checked: str = ""
    """What was run and compared."""
    tried: Sequence[Attempt] = ()
    """The remedies that did not work."""
    stopped: str = ""
    """Why the search ended before it was done, if it did."""
    page: Path | None = None
    split: Split | None = None
    bundles: Sequence[Ticket] = ()
    offload: Offload | None = None
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)
    """Of the last run's outputs, if they were compared."""
    seconds: float = 0.0
    notes: Sequence[str] = ()
