"""The small process that starts, watches and cleans up after commands, one at a time.

It is a process of its own for three reasons. It outlives a killed nnbisect, sees its pipe close, and
kills what is running. It adopts orphans without adopting those of a program that embeds nnbisect. And
it forks while small and free of threads, which is both quick and safe.

The first line on stdin is the scratch folder, which it removes at its end. Each further line is a Command,
`null` to cancel the one that is running, or `false` to end.
"""

import contextlib
import dataclasses
import errno
import json
import os
import signal
from pathlib import Path

import pexpect

from bisect_nn.sandbox import tree
from bisect_nn.sandbox.children import Child, Spawned
from bisect_nn.sandbox.command import Command, Ending, Finished
from bisect_nn.sandbox.run import Inbox, Run
from bisect_nn.sandbox.worker import Worker


def _why_not_started(program: str, error: Exception) -> str:
    reason, number = str(error), getattr(error, "errno", None)
    if number == errno.ENOEXEC:
        reason = "it is built for another machine, or is a script with no #! line"
    elif number == errno.ENOENT and os.path.isfile(program):
        reason = "the interpreter in its first line is missing, or it has Windows line ends"
    return f"cannot start {program}: {reason}"


class Server:
    """Serves one command after another, and keeps the warm worker between them."""

    def __init__(self, scratch: str, inbox: Inbox, wakeup: int) -> None:
        self._scratch, self._inbox, self._wakeup = scratch, inbox, wakeup
        self._worker: Worker | None = None

    def run(self, command: Command) -> Finished:
        if self._worker and (command.starts_worker or self._worker.process.status() is not None):
            self._drop_worker()
        try:
            child = self._start(command)
        except (pexpect.ExceptionPexpect, OSError, ValueError) as error:
            return Finished(Ending.NOT_STARTED, 127, _why_not_started(command.argv[0], error), 0)
        if child is None:
            self._drop_worker()
            return Finished(Ending.NO_WORKER, 127, "", 0)
        finished = Run(command, child, self._worker, self._inbox, self._wakeup).finish()
        if self._worker and finished.ending is Ending.READY:
            self._worker.log = finished.log
        elif command.starts_worker:
            self._drop_worker()
        return finished

    def _start(self, command: Command) -> Child | None:
        if command.starts_worker:
            self._worker = Worker(command, self._scratch)
            return self._worker.process
        if command.forks:
            return self._worker.fork(command) if self._worker else None
        return Spawned(command)

    def _drop_worker(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None


def serve() -> None:
    tree.adopt_orphans()
    wakeup, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    # A signal sent to every process of a job must leave the supervisor alive to clean up.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    inbox = Inbox()
    if (scratch := inbox.take()) is None:
        return
    server = Server(scratch, inbox, wakeup)
    try:
        while not inbox.closed:
            if (request := inbox.take()) is not None:
                print(json.dumps(dataclasses.asdict(server.run(Command(**request)))), flush=True)
    finally:
        tree.kill_descendants()
        tree.remove_folder(Path(scratch))


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):
        serve()
    os._exit(0)
