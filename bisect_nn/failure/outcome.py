"""The result of a run. `Status` describes the run alone, and `Verdict` compares it with the target failure."""

from dataclasses import dataclass
from enum import Enum

from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.events import OutputMismatch
from bisect_nn.failure.kinds import MISMATCHES, Kind
from bisect_nn.failure.observation import Observation
from bisect_nn.failure.offload import CpuNode, Refusal
from bisect_nn.failure.signature import Signature


class Status(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    SETUP = "setup error"


class Verdict(str, Enum):
    """The values are stored in bundles and printed by --json, so they never change."""

    PASSES = "passes"
    SAME = "same failure"
    OTHER = "other failure"
    UNDECIDED = "no verdict"

    @property
    def is_resolved(self) -> bool:
        """Whether the test is resolved, in delta debugging's sense.

        Another failure is not, since it may hide the target.
        """
        return self in (Verdict.PASSES, Verdict.SAME)


@dataclass(frozen=True)
class Outcome:
    status: Status
    observation: Observation
    summary: str
    """One line for a person. Unlike the signature, it may hold the model's names."""
    signature: Signature | None = None
    evidence: str = ""
    """The log lines that the signature came from."""
    frames: tuple[str, ...] = ()
    severity: float = 0.0
    """For wrong numbers, the worst error in units of the tolerance."""
    retry: bool = False
    """True if the run is undecided for a temporary reason, such as a lost link."""
    reason: str = ""
    """The innermost cause in the toolchain's own words, on one line. Empty if it gave none."""
    refused: tuple[CpuNode, ...] = ()
    """For a CPU fallback, the nodes that are on the CPU for this reason."""

    @property
    def kind(self) -> Kind | None:
        return self.signature.kind if self.signature else None

    @property
    def refusal(self) -> Refusal | None:
        """What the toolchain refused, if this is a CPU fallback."""
        return self.signature.refusal if self.signature else None

    @property
    def mismatch(self) -> OutputMismatch | None:
        """What `--compare` found, if that is the failure."""
        return self.observation.last(OutputMismatch) if self.kind in MISMATCHES else None

    @property
    def fault(self) -> Fault | None:
        return self.mismatch.fault if self.mismatch else None

    @property
    def is_not_exercised(self) -> bool:
        """Whether there is no verdict because the accelerator took no node."""
        return self.status is Status.UNDECIDED and self.observation.stayed_on_cpu
