"""The supervisor's descendants: adopting, measuring and killing them."""

import contextlib
import ctypes
import os
import signal
import stat
from pathlib import Path
from shutil import rmtree

import psutil

MAX_PROCESSES = 2000
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Daemonised descendants become this process's children, so none can leave the tree."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def descendants(spare: int = 0) -> list[psutil.Process]:
    """All of them but the one with this id."""
    return [process for process in psutil.Process().children(recursive=True) if process.pid != spare]


def exceeds(memory: int, spare: int = 0) -> bool:
    """Whether the descendants together use more memory than this, or have multiplied out of hand."""
    processes = descendants(spare)
    if len(processes) > MAX_PROCESSES:
        return True
    # RSS is cheap to read but counts shared pages once for each fork, so PSS confirms it.
    return _total(processes, exact=False) > memory and _total(processes, exact=True) > memory


def _total(processes: list[psutil.Process], exact: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            try:
                total += process.memory_full_info().pss if exact else process.memory_info().rss
            except psutil.AccessDenied:
                total += process.memory_info().rss
    return total


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def kill_descendants(spare: int = 0) -> None:
    for process in descendants(spare):
        with contextlib.suppress(psutil.Error, OSError):
            # A whole group dies at once, which a program that forks without end cannot outrun.
            if (group := os.getpgid(process.pid)) not in (os.getpgrp(), spare):
                signal_group(group, signal.SIGKILL)
            process.kill()


def remove_folder(folder: Path) -> None:
    """Remove scratch, even where a toolchain took the permissions away."""
    rmtree(folder, ignore_errors=True)
    if folder.exists():
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IRWXU)
            for parent, names, _ in os.walk(folder):
                for child in (Path(parent, name) for name in names):
                    if not child.is_symlink():
                        child.chmod(stat.S_IRWXU)
        rmtree(folder, ignore_errors=True)
