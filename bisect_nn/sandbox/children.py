"""The process of one run, on a terminal of its own: a new program, or a fork of the warm worker."""

import contextlib
import fcntl
import os
import re
import resource
import signal
import struct
import termios
from collections.abc import Mapping
from typing import Protocol

import pexpect

from bisect_nn.sandbox import tree
from bisect_nn.sandbox.command import Command

_WINDOW = 24, 500


class Child(Protocol):
    pid: int
    terminal: int

    def status(self) -> int | None:
        """The exit status, or minus the signal, or None while it lives. Only this may reap the process."""

    def close(self) -> None: ...


class Spawned:
    def __init__(self, command: Command, variables: Mapping[str, str] | None = None) -> None:
        # Given no arguments, pexpect splits the program's path into words.
        program, *arguments = command.argv
        self._spawn = pexpect.spawn(
            program if arguments else re.sub(r"(\W)", r"\\\1", program),
            arguments,
            cwd=command.cwd,
            env={**command.env, **(variables or {})},
            dimensions=_WINDOW,
            preexec_fn=_confine,
        )
        self._spawn.ptyproc.delayafterclose = 0  # type: ignore[attr-defined]
        self._spawn.ptyproc.delayafterterminate = 0.01  # type: ignore[attr-defined]
        self.pid, self.terminal = self._spawn.pid or 0, self._spawn.child_fd

    def status(self) -> int | None:
        spawn = self._spawn
        return (
            None if spawn.isalive() else -spawn.signalstatus if spawn.signalstatus else spawn.exitstatus or 0
        )

    def close(self) -> None:
        with contextlib.suppress(pexpect.ExceptionPexpect):
            self._spawn.close()


class Forked:
    """It has a terminal from the start, and a `pid` once the worker has answered."""

    def __init__(self) -> None:
        self.pid = 0
        self.terminal, self._other_end = os.openpty()
        self.terminal_name = os.ttyname(self._other_end)
        self._status: int | None = None
        _make_plain(self._other_end)
        fcntl.ioctl(self._other_end, termios.TIOCSWINSZ, struct.pack("4H", *_WINDOW, 0, 0))

    def status(self) -> int | None:
        if self._status is None:
            dead, status = os.waitpid(self.pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if dead else None
        return self._status

    def close(self) -> None:
        os.close(self._other_end)
        os.close(self.terminal)


def _confine() -> None:
    """Runs in the child, just before the command."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    tree.die_with_parent()
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    _make_plain(1)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)


def _make_plain(terminal: int) -> None:
    mode = termios.tcgetattr(terminal)
    mode[1] &= ~termios.OPOST
    # A prompt on /dev/tty reads end-of-file at once, as one on stdin does.
    mode[3] &= ~(termios.ICANON | termios.ECHO)
    mode[6][termios.VMIN] = mode[6][termios.VTIME] = 0
    termios.tcsetattr(terminal, termios.TCSANOW, mode)
