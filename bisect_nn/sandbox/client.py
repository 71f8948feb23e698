"""nnbisect's side of the sandbox, which sends commands to the supervisor process."""

import contextlib
import dataclasses
import itertools
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from bisect_nn.errors import ToolchainError
from bisect_nn.sandbox.command import Command, Ending, Finished
from bisect_nn.sandbox.tree import remove_folder


def own_environment() -> dict[str, str]:
    """The environment in which a child of this interpreter imports what this process does."""
    paths = [os.path.abspath(entry) for entry in sys.path if entry]
    home = str(Path(__file__).parents[2])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths if home in paths else [*paths, home])}


class Sandbox:
    """Runs commands one at a time. Everything under `root` is removed when nnbisect ends, however it ends."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        # The supervisor starts first, so that it is there to remove the folder if this process is killed.
        self._supervisor = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.supervisor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            env=own_environment(),
            start_new_session=True,
        )
        try:
            # The path is short, because some toolchains keep paths in small fixed buffers.
            self.root = Path(tempfile.mkdtemp(prefix="nnb-")).resolve()
        except OSError:
            self._stop_supervisor()
            raise
        self._send(str(self.root))

    @contextlib.contextmanager
    def scratch(self, name: str = "") -> Iterator[Path]:
        folder = self.root / (name or str(next(self._numbers)))
        folder.mkdir()
        try:
            yield folder
        finally:
            remove_folder(folder)

    def run(self, command: Command, cancel: threading.Event | None = None) -> Finished:
        """When this returns, no descendant of the command is alive."""
        replies = self._supervisor.stdout
        assert replies is not None
        self._send(dataclasses.asdict(command))
        try:
            while not select.select([replies], [], [], 0.02)[0] and not (cancel and cancel.is_set()):
                pass
        finally:
            # The cancel is sent on Ctrl-C too. One that comes after the command has ended is ignored.
            self._send(None)
            line = replies.readline()
        if not line:
            raise ToolchainError(
                "the sandbox's supervisor process was killed. Run the same command to go on."
            )
        reply = json.loads(line)
        return Finished(**{**reply, "ending": Ending(reply["ending"])})

    def close(self) -> None:
        self._stop_supervisor()
        remove_folder(self.root)

    def _stop_supervisor(self) -> None:
        self._send(False)  # Closing the pipe is not enough while a fork of this process still holds it.
        for pipe in (self._supervisor.stdin, self._supervisor.stdout):
            with contextlib.suppress(OSError):
                if pipe:
                    pipe.close()
        self._supervisor.wait()

    def _send(self, message: object) -> None:
        assert self._supervisor.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._supervisor.stdin.write(json.dumps(message).encode() + b"\n")
            self._supervisor.stdin.flush()
