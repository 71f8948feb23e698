"""One run in the supervisor: watch a child and its limits, and leave no descendant behind."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from bisect_nn.sandbox import tree
from bisect_nn.sandbox.children import Child
from bisect_nn.sandbox.command import Command, Ending, Finished
from bisect_nn.sandbox.log import BoundedLog
from bisect_nn.sandbox.worker import Worker

_MEMORY_POLL, _SLOWEST_POLL = 0.05, 0.5
_KILL_TIMEOUT = 10.0


class Inbox:
    """Lines from nnbisect, read without a buffer that `select` cannot see."""

    def __init__(self) -> None:
        self._pending = b""
        self.closed = False

    def ready(self) -> bool:
        return self.closed or b"\n" in self._pending

    def fill(self) -> None:
        data = os.read(0, 1 << 16)
        self._pending += data
        self.closed = not data

    def take(self) -> Any:
        while not self.ready():
            self.fill()
        if self.closed:
            return None
        line, _, self._pending = self._pending.partition(b"\n")
        message = json.loads(line)
        self.closed = message is False
        return message or None


class Run:
    """Watches one child to its end. `worker` is the warm worker, which outlives the run or is being started by it."""

    def __init__(
        self, command: Command, child: Child, worker: Worker | None, inbox: Inbox, wakeup: int
    ) -> None:
        self._command, self._child, self._worker, self._inbox, self._wakeup = (
            command,
            child,
            worker,
            inbox,
            wakeup,
        )
        self._spare = worker.process.pid if worker and not command.starts_worker else 0
        self._log = BoundedLog(command.notable)
        self._log.write(worker.log.encode() if worker and command.forks else b"")
        self._orphan_signals: list[int] = []
        self._started = time.monotonic()
        self._terminal = [child.terminal]
        os.set_blocking(child.terminal, False)

    def finish(self) -> Finished:
        ending = self._watch()
        seconds = time.monotonic() - self._started
        if ending is Ending.READY:
            while self._read():
                pass
            return Finished(ending, 0, self._log.text(), seconds)
        self._reap()  # A dead child that the command never waited for is adopted only now.
        orphan_signals = list(self._orphan_signals)
        if ending in (Ending.TIMEOUT, Ending.CANCELLED):
            tree.signal_group(self._child.pid, signal.SIGTERM)
            deadline = time.monotonic() + self._command.grace
            while self._child.status() is None and time.monotonic() < deadline:
                self._wait(deadline - time.monotonic(), [])
        deadline = time.monotonic() + _KILL_TIMEOUT
        while (
            self._reap()
            and (not self._spare or tree.descendants(self._spare))
            and time.monotonic() < deadline
        ):
            tree.kill_descendants(self._spare)
            self._wait(0.01, [])
        while self._read() and time.monotonic() < deadline:
            pass
        status = self._child.status() or 0
        if not self._command.starts_worker:
            self._child.close()
        inspection = self._call(self._command.inspect) if ending is Ending.EXITED else ""
        self._call(self._command.cleanup)
        return Finished(ending, status, self._log.text(), seconds, orphan_signals, inspection)

    def _watch(self) -> Ending:
        next_poll = self._started + _MEMORY_POLL
        starting = self._worker if self._command.starts_worker else None
        while True:
            self._reap()
            now = time.monotonic()
            if self._child.status() is not None:
                return Ending.EXITED
            if starting and starting.is_ready():
                return Ending.READY if starting.can_fork() else Ending.NOT_FORKABLE
            if self._inbox.ready():
                return Ending.CANCELLED
            if now - self._started > self._command.timeout:
                return Ending.TIMEOUT
            if now >= next_poll:
                # A fork shares the worker's memory, which a cold run would have had to itself.
                if tree.exceeds(self._command.memory, spare=0 if self._command.forks else self._spare):
                    return Ending.MEMORY
                # Listing the processes of a crowded build machine must not take a core of its own.
                next_poll = now + min(max(_MEMORY_POLL, 20 * (time.monotonic() - now)), _SLOWEST_POLL)
            self._wait(next_poll - now, [0, starting.replies] if starting else [0])

    def _wait(self, seconds: float, also: list[int]) -> None:
        ready = select.select([self._wakeup, *self._terminal, *also], [], [], max(seconds, 0))[0]
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        if 0 in ready:
            self._inbox.fill()
        self._read()

    def _read(self) -> bool:
        try:
            data = os.read(self._child.terminal, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:  # EIO means that every writer has closed the terminal.
            self._terminal = []
            return False
        self._log.write(data)
        return bool(data)

    def _reap(self) -> bool:
        """Reap dead children, and return whether any descendant is left."""
        while True:
            try:
                dead = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return False
            if dead is None:
                return True
            own = (self._child, self._worker.process) if self._worker else (self._child,)
            if any(one.pid == dead.si_pid and one.status() is not None for one in own):
                continue
            os.waitpid(dead.si_pid, 0)
            if dead.si_code != os.CLD_EXITED and dead.si_status not in self._orphan_signals:
                self._orphan_signals.append(dead.si_status)

    def _call(self, argv: Sequence[str]) -> str:
        if argv:
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                done = subprocess.run(
                    argv, env=self._command.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
                )
                return done.stdout.decode(errors="replace")
        return ""
