"""A driver as a warm worker: it has imported its toolchain, and forks for each run."""

import contextlib
import ctypes
import json
import os
import signal
import sys
from typing import Any, Dict

VARIABLE = "NNBISECT_WORKER"
_PR_SET_PDEATHSIG = 1


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)


def serve() -> None:
    """Wait for requests. This returns only in a fork, which is then in its run's folder and on its terminal."""
    folder = os.environ.pop(VARIABLE)
    with contextlib.suppress(ImportError):
        import numpy  # noqa: F401
    flush()
    # A library that is safe to fork ends its threads now, as OpenBLAS does. nnbisect checks that none is left.
    if not os.fork():
        os._exit(0)
    os.wait()
    with open(folder + "/requests", "rb") as requests, open(folder + "/replies", "wb", 0) as replies:
        replies.write(b"\n")
        for line in requests:
            pid = _fork_an_orphan()
            if not pid:
                _enter(json.loads(line.decode()))
                return
            replies.write(b"%d\n" % pid)
    os._exit(0)


def _fork_an_orphan() -> int:
    """Like fork, but the child's parent is the sandbox's supervisor, which thus sees how it ends."""
    (pid_in, pid_out), (go_in, go_out) = os.pipe(), os.pipe()
    middle, pid = os.fork(), 0
    if middle:
        os.close(pid_out)
        os.waitpid(middle, 0)
        pid = int(os.read(pid_in, 64))
        os.close(go_out)
    else:
        child = os.fork()
        if child:
            os.write(pid_out, b"%d" % child)
            os._exit(0)
        os.close(pid_out)
        os.close(go_out)
        os.read(go_in, 1)  # This ends once the process in the middle is gone.
    os.close(pid_in)
    os.close(go_in)
    return pid


def _enter(request: Dict[str, Any]) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    os.setsid()
    old, new = os.fstat(1).st_rdev, os.open(request["terminal"], os.O_RDWR)
    # A logger may have made its own copy of the terminal's descriptor.
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if os.isatty(number) and os.fstat(number).st_rdev == old:
                os.dup2(new, number)
    os.close(new)
    os.chdir(request["cwd"])
