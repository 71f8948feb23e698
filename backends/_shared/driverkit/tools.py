"""Running a vendor's program on the host."""

import os
import subprocess
import sys
from typing import Dict, List, Optional

from driverkit.job import Job
from driverkit.stops import SetupError, ToolFailed


def run_tool(job: Job, argv: List[str], env: Optional[Dict[str, str]] = None, name: str = "") -> None:
    """Run a program without a shell, and raise ToolFailed unless it exits 0.

    It writes straight to the driver's terminal: on a pipe, C's stdout is buffered and a crash loses it.
    """
    job.command(argv)
    sys.stdout.flush()
    try:
        status = subprocess.call(argv, env=env, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise SetupError("cannot start {}: {}".format(argv[0], error.strerror)) from error
    if status != 0:
        raise ToolFailed(name or os.path.basename(argv[0]), status)
