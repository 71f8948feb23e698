"""What a run came to, and when two failures are the same."""

import re
from dataclasses import dataclass
from enum import Enum

from bisect_nn.failure.observation import Observation


class Status(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    SETUP = "setup error"


class Kind(str, Enum):
    SIGNAL = "signal"
    ASSERTION = "assertion"
    UNCAUGHT = "uncaught C++ exception"
    CHILD_DIED = "child died"
    EXCEPTION = "Python exception"
    EXIT = "non-zero exit"
    NULL_BUILD = "null build"
    HANG = "hang"
    OUT_OF_MEMORY = "out of memory"
    REBOOT = "device reboot"
    WRONG_NUMBERS = "wrong numbers"
    NAN = "NaN"
    WRONG_SHAPE = "wrong shape"
    LOG_MATCH = "log match"
    PREDICATE = "predicate"


MISMATCHES = (Kind.WRONG_NUMBERS, Kind.NAN, Kind.WRONG_SHAPE)


@dataclass(frozen=True)
class Signature:
    """A failure, less everything that changes as the model shrinks."""

    stage: str
    kind: Kind
    signal: str = ""
    code: str = ""
    """The exit status or the exception's type."""
    cause: str = ""
    """The masked assertion, exception or cause lines."""
    frame: str = ""
    """The top native frame outside the system's libraries."""
    site: str = ""
    """Where Python was."""

    def matches(self, other: "Signature") -> bool:
        """Frames count only where both have them: a crash on a worker thread, for one, shows no Python."""
        return self._core() == other._core() and all(
            mine == theirs
            for mine, theirs in ((self.frame, other.frame), (self.site, other.site))
            if mine and theirs
        )

    def loose(self) -> str:
        """A key that survives a new release of the toolchain: no line numbers, offsets or Python frames."""
        cause = re.sub(r"(\.\w+):\d+", r"\1", self.cause)
        frame = re.sub(r"(\.so[.\d]*|\.cpython[\w.-]*)?\+0x\w+$", "", self.frame)
        return " | ".join(part for part in (*self._core()[:3], cause, frame) if part)

    def _core(self) -> tuple[str, str, str, str]:
        # A signal is one thing, whether it killed the program, its child, or a command under a shell.
        return self.stage, self.signal or self.kind.value, self.code, self.cause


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
    """Undecided for a reason that may pass, such as a lost link."""

    @property
    def kind(self) -> Kind | None:
        return self.signature.kind if self.signature else None
