"""What `accuracy` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisect_nn.failure.accuracy import Accuracy, Fault
from bisect_nn.failure.offload import Offload
from bisect_nn.precision.overflow import Overflow


@dataclass(frozen=True)
class Layer:
    nodes: Sequence[str]
    """A node, with those that are fused into it or only move its result."""
    op_type: str
    gain_db: float
    """How much the outputs' SQNR rises on the CPU when the layer's weights and results are not rounded."""
    alone_sqnr_db: float
    """The outputs' SQNR on the CPU when nothing else is rounded."""
    toolchain_gain_db: float | None = None
    """The rise on the toolchain, with the layer and its readers widened. None if that was not run."""


@dataclass(frozen=True)
class Trial:
    """One run on the toolchain, with some layers in higher precision."""

    layers: int
    sample: int
    """The sample's number, from 1."""
    passes: bool
    sqnr_db: float | None
    """None if the run gave no numbers."""


@dataclass(frozen=True)
class Widening:
    """The smallest set of layers in higher precision that was found to meet the target on the toolchain."""

    layers: int
    nodes: Sequence[str]
    sqnr_db: float
    cosine: float
    options: Mapping[str, str]
    """What to give to --option, beside the other options."""
    options_file: Path | None
    """The same, as flags for a shell."""
    model: Path | None
    """For a QDQ model, a copy in which these layers are not quantized."""
    finished: bool
    """False if the runs ended while a smaller set was still expected to meet the target."""
    held_out: Sequence[Trial] = ()
    """Runs on samples that the search did not use."""
    offload: Offload | None = None


@dataclass(frozen=True)
class AccuracyReport:
    """It has the model's own names in it."""

    passes: bool
    summary: str
    cause: Fault
    why: str
    sqnr_db: float | None
    """On the toolchain, for the worst output. None if the run gave no numbers."""
    expected_sqnr_db: float | None = None
    """On the CPU at the same precision. None if that cannot be computed."""
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)
    precision: str = ""
    version: str = ""
    overflow: Overflow | None = None
    layer_count: int = 0
    layers: Sequence[Layer] = ()
    """The layers that lose most, best first."""
    widening: Widening | None = None
    trials: Sequence[Trial] = ()
    """The runs of the search for `widening`."""
    page: Path | None = None
    runs: int = 0
    seconds: float = 0.0
    notes: Sequence[str] = ()
