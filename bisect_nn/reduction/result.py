"""What a reduction returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisect_nn.bundle.explanation import Explanation, Occurrence
from bisect_nn.failure import Signature
from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.offload import Offload
from bisect_nn.repair.result import WorkaroundSearch
from bisect_nn.toolchain.pinning import Pinned


@dataclass(frozen=True)
class Culprit:
    name: str
    """The node's name in the original model, or else the name of its first output."""
    op_type: str


@dataclass(frozen=True)
class OtherFailure:
    summary: str
    nodes: int
    folder: Path
    """The folder with its smallest model so far, which is not scrubbed."""


@dataclass(frozen=True)
class Reduction:
    """The result of a reduction. Unlike the bundle, it has the original's names in it."""

    bundle: Path
    archive: Path
    failure: str
    """How the bundle's model fails, on one line."""
    signature: Signature
    culprits: Sequence[Culprit]
    """The nodes to blame. It is empty if the search stopped early."""
    nodes_before: int
    nodes_after: int
    bytes_before: int
    bytes_after: int
    minimal: bool
    """True if the search ran to its end, and no single node can be removed."""
    reproduced: tuple[int, int]
    """The number of runs in which the result failed, and the number of runs tried."""
    kept: Sequence[str]
    """All of the user's names and values that the bundle holds."""
    warnings: Sequence[str]
    runs: int
    seconds: float
    notes: Sequence[str] = ()
    other_failures: Sequence[OtherFailure] = ()
    further: Sequence["Reduction"] = ()
    """With `all`, one for each other distinct failure in the model."""
    explanation: Explanation = Explanation()  # noqa: RUF009
    places: Sequence[Occurrence] = ()
    """Where the pattern occurs in the original. The first is where the bundle's model came from.

    It is empty if the search stopped early.
    """
    workaround: WorkaroundSearch | None = None
    """None if none was looked for."""
    reason: str = ""
    """The innermost cause of the bundle's failure, in the toolchain's own words. Empty if it gave none."""
    original_failure: str = ""
    """How the original fails, if that differs from `failure` in more than names and numbers."""
    shows_command: bool = False
    """True if the bundle has the user's own command or options, with paths and secrets taken out."""
    architecture_shown: float = 0.0
    """The share of the original's nodes that the bundle has."""
    safe_to_post: bool = True
    why_not_safe: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    """What makes the bundle safe to post."""
    offload: Offload | None = None
    """Where the original's nodes ran, if the backend knows."""
    pinned: Pinned | None = None
    """Set if the toolchain was given the original with its dynamic shapes pinned."""
    cause: Fault | None = None
    """For wrong numbers, `toolchain`, or `unknown` if the precision's share in them could not be computed."""
    why: str = ""
    """What shows that."""
    runs_by_phase: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each phase, the finished runs of each of its passes."""

    @property
    def model(self) -> Path:
        return self.bundle / "model.onnx"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM during a reduction. `partial` holds the best model so far, which is not scrubbed.

    If only the experiments or the search for a workaround were left, `finished` is the result so far, and
    `partial` is its bundle.
    """

    def __init__(self, partial: Path, nodes: int, finished: Reduction | None = None) -> None:
        super().__init__()
        self.partial, self.nodes, self.finished = partial, nodes, finished
