"""The supervisor's side of a warm worker: a program that has imported its toolchain, and forks for each run.

The two talk through named pipes, in a folder that a variable names. The worker writes an empty line when it is
ready. For each line of JSON that it then gets, it answers with the id of a fork that the supervisor has
adopted. `driverkit/warm.py` is the other side.
"""

import contextlib
import json
import os
import select
import tempfile

import psutil

from bisect_nn.sandbox import tree
from bisect_nn.sandbox.children import Forked, Spawned
from bisect_nn.sandbox.command import Command

_VARIABLE = "NNBISECT_WORKER"
_ANSWER_SECONDS = 30.0


class Worker:
    def __init__(self, command: Command, scratch: str) -> None:
        folder = tempfile.mkdtemp(dir=scratch)
        self.process = Spawned(command, {_VARIABLE: _with_pipes(folder)})
        self._requests, self.replies = (
            os.open(f"{folder}/{name}", os.O_RDWR) for name in ("requests", "replies")
        )
        self.log = ""
        """What it printed while it started, with which a cold run's log would begin too."""

    def is_ready(self) -> bool:
        return self._reply(0) is not None

    def can_fork(self) -> bool:
        """A fork has only the thread that made it, and a helper process would carry one run's state to the next."""
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self.process.pid).num_threads() == 1 and not tree.descendants(
                self.process.pid
            )
        return False

    def fork(self, command: Command) -> Forked | None:
        if self.process.status() is not None:
            return None
        child = Forked()
        os.write(
            self._requests, json.dumps({"cwd": command.cwd, "terminal": child.terminal_name}).encode() + b"\n"
        )
        if reply := self._reply(_ANSWER_SECONDS):
            child.pid = int(reply)
            return child
        child.close()
        return None

    def close(self) -> None:
        tree.kill_descendants()
        self.process.close()
        os.close(self._requests)
        os.close(self.replies)

    def _reply(self, seconds: float) -> bytes | None:
        return (
            os.read(self.replies, 64).strip() if select.select([self.replies], [], [], seconds)[0] else None
        )


def _with_pipes(folder: str) -> str:
    for name in ("requests", "replies"):
        os.mkfifo(f"{folder}/{name}")
    return folder
