"""A cause is one fault of one toolchain, with its repro. The repros of all causes are the corpus."""

from collections.abc import Sequence
from dataclasses import dataclass

from bisect_nn.regress.state.record import RunRecord

FOLDER = "causes"


@dataclass(frozen=True)
class Cause:
    id: str
    toolchain: str
    night: int
    """The night on which it was found, or came back."""
    failure: RunRecord
    """The failure of the model that the repro was reduced from."""
    source: str
    source_nodes: int
    culprits: Sequence[Sequence[str]] = ()
    """The op type and the name of each node to blame, in the source model."""
    nodes: int = 0
    minimal: bool = False
    problem: str = ""
    """Why it has no repro."""
    replay: RunRecord | None = None
    """The repro's latest failure. If it never failed under the suite's settings, its passing proves nothing."""
    fixed: str | None = None
    """The toolchain's version when the repro was first seen to pass."""
    last_good: str = ""
    """How the repro does on the toolchain that last passed the source."""
    why_not_safe: Sequence[str] | None = None
    """Why its bundle is not safe to post. None if the release that stored it did not say."""

    @property
    def folder(self) -> str:
        return f"{FOLDER}/{self.id}"
