"""A driver's start and end."""

import os
import signal
import sys
import traceback
from typing import Any, Callable, Dict, TypeVar

from driverkit import warm
from driverkit.job import Job
from driverkit.stops import Stop

Toolchain = TypeVar("Toolchain")


def main(locate: Callable[[Job], Toolchain], run: Callable[[Job, Toolchain], None]) -> None:
    """Serve the request named on the command line.

    `locate` finds the toolchain and reports its version, or raises SetupError. `run` gets what it returned.
    A warm worker calls `locate` once for its imports, and each of its forks calls it again.
    """
    signal.signal(signal.SIGTERM, _terminated)
    job = Job(sys.argv[1])
    status = 0
    try:
        job.stage("setup")
        toolchain = locate(job)
        if warm.VARIABLE in os.environ:
            warm.serve()
            job = Job(sys.argv[1])
            job.stage("setup")
            toolchain = locate(job)
        if not job.locate_only:
            run(job, toolchain)
        job.emit("finished")
    except Stop as stop:
        job.emit(stop.event, **stop.fields)
        print("[driver] {}".format(stop))
        status = stop.exit_status
    except Exception:
        traceback.print_exc()
        status = 1
    warm.flush()
    # Some toolchains crash in their exit handlers after a good run, which is not the model's doing.
    os._exit(status)


def restart_with(variables: Dict[str, str]) -> None:
    """Start the driver again with these variables, unless it has them. The loader reads its own only once."""
    if any(os.environ.get(name) != value for name, value in variables.items()):
        sys.stdout.flush()
        os.execve(sys.executable, [sys.executable, *sys.argv], dict(os.environ, **variables))


def _terminated(number: int, _frame: Any) -> None:
    # SIGTERM becomes an exception, so that `finally` blocks clean up on a device.
    raise SystemExit(128 + number)
