"""What goes to the supervisor and what comes back. Both cross a pipe as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    timeout: float
    memory: int
    grace: float = 0.5
    """Seconds between SIGTERM and SIGKILL."""
    cleanup: Sequence[str] = ()
    """A command that always runs at the end, to remove what lives outside the process tree, such as a container."""
    notable: Sequence[str] = ()
    """Patterns of lines to keep even from the middle of an overlong log."""
    inspect: Sequence[str] = ()
    """A command that runs before `cleanup` if the main one ended by itself, to ask how the container ended."""
    starts_worker: bool = False
    """True if the program is to stay as a warm worker. It is told so by a variable, and says when it is ready."""
    forks: bool = False
    """True if a fork of the warm worker runs in place of the program."""


class Ending(str, Enum):
    EXITED = "exited"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    CANCELLED = "cancelled"
    NOT_STARTED = "not started"
    READY = "ready"
    """The program stays as the warm worker."""
    NOT_FORKABLE = "not forkable"
    """It was ready, but had threads or helpers that a fork would lack."""
    NO_WORKER = "no worker"
    """There is none to fork, or it has died."""


@dataclass(frozen=True)
class Finished:
    ending: Ending
    status: int
    """The exit status, or minus the signal."""
    log: str
    seconds: float
    orphan_signals: Sequence[int] = ()
    """Signals that killed descendants whose parents did not wait for them."""
    inspection: str = ""
    """What the command's `inspect` printed."""
