"""The warm worker of one sandbox, which saves each run the toolchain's imports."""

import contextlib
import shutil
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bisect_nn.sandbox import Command, Ending, Finished, Sandbox
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.files import EVENTS, REQUEST
from bisect_nn.toolchain.kinds.base import Cancelled

_FOLDER = "w"


class WarmWorker:
    """Each fork gets a new folder at the worker's own path, with what the imports had put there.

    A path that the toolchain noted while it was imported therefore holds in every run, and no file outlives one.
    """

    def __init__(self, sandbox: Sandbox, prepare: Callable[[Path], Command], notify: Notify) -> None:
        """`prepare` writes a request that only looks for the toolchain, and gives the command for it."""
        self._sandbox, self._prepare, self._notify = sandbox, prepare, notify
        self._imported = sandbox.root / "imported"
        self._is_running = self._is_unfit = False

    def is_ready(self, cancel: threading.Event | None) -> bool:
        """Start it if need be. Raises Cancelled."""
        if self._is_running or self._is_unfit:
            return self._is_running
        with self._sandbox.scratch(_FOLDER) as folder:
            ending = self._sandbox.run(replace(self._prepare(folder), starts_worker=True), cancel).ending
            if ending is Ending.CANCELLED:
                raise Cancelled
            if ending is Ending.READY:
                shutil.rmtree(self._imported, ignore_errors=True)
                folder.rename(self._imported)
        self._is_running, self._is_unfit = ending is Ending.READY, ending is not Ending.READY
        if self._is_unfit:
            why = (
                "leaves threads or processes running"
                if ending is Ending.NOT_FORKABLE
                else "did not get ready"
            )
            self._notify(f"the warm worker {why}, so the toolchain is started anew for each run")
        return self._is_running

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with self._sandbox.scratch(_FOLDER) as folder:
            ours = shutil.ignore_patterns(EVENTS, REQUEST)
            shutil.copytree(self._imported, folder, symlinks=True, ignore=ours, dirs_exist_ok=True)
            yield folder

    def run(self, command: Command, cancel: threading.Event | None) -> Finished:
        """If the worker has died, this run is a cold one, and the next starts another."""
        finished = self._sandbox.run(replace(command, forks=True), cancel)
        self._is_running = finished.ending is not Ending.NO_WORKER
        return finished if self._is_running else self._sandbox.run(command, cancel)
