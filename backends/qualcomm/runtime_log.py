"""What the runtime says and its exit status does not: that it is absent, or that it built no network."""

import errno
import os
import pty
import re
import select
import subprocess
import sys
import tty
from typing import Dict, List

from driverkit import Job, NullBuild, SetupError, ToolFailed

# snpe-net-run goes on after the first of these; the SDK's sample program runs on the CPU after the second.
ABSENT = re.compile(r"The selected runtime is not available on this platform|Selected runtime not present")
ERROR_RECORD = re.compile(r"error_code=(\d+); error_message=((?:(?!error_code=|No backend)[^;])*)")
REJECTED_OP = re.compile(r"No backend could validate Op=.*? (Type=\w+ error code=\d+)")
NO_NETWORK = re.compile(
    r"Error while building SNPE object|Graph (Prepare|Finalize) failure|Create From Binary failure"
)
# Creation, partitioning, a layer that a runtime rejects, GPU kernels, model validation, graph finalize.
BUILD_CODES = re.compile(r"40[12]|[689]0[0-3]|804|100\d|1010|7022")
LONGEST_LINE = 1 << 16


class RuntimeLog:
    def __init__(self) -> None:
        self._absent = self._record = self._op = self._gave_up = ""

    def read(self, line: str) -> None:
        absent, op, gave_up = ABSENT.search(line), REJECTED_OP.search(line), NO_NETWORK.search(line)
        record = ERROR_RECORD.search(line)
        if absent:
            self._absent = absent.group(0)
        if op and not self._op:
            # The op's name is the converter's own and changes with every cut.
            self._op = "No backend could validate " + op.group(1)
        if gave_up and not self._gave_up:
            self._gave_up = gave_up.group(0)
        if record and BUILD_CODES.fullmatch(record.group(1)) and not self._record:
            self._record = "error_code={} {}".format(record.group(1), record.group(2).strip())

    def check_runtime(self, job: Job) -> None:
        if self._absent:
            raise SetupError(
                "the {} lacks the runtime of {} ({}). Check it there with `snpe-platform-validator "
                "--runtime all --testRuntime`, and use an SDK that knows its SoC, or another backend.".format(
                    "device" if job.device else "host", job.backend, self._absent
                )
            )

    def check_build(self, program: str) -> None:
        """For a run that gave no results."""
        reasons = [self._record, self._op] if self._record else [self._gave_up]
        if any(reasons):
            raise NullBuild(
                "{} built no network: {}".format(os.path.basename(program), " ".join(reasons).strip())
            )


def run_watched(job: Job, argv: List[str], env: Dict[str, str], log: RuntimeLog) -> None:
    """`run_tool`, reading along. On a terminal of its own, as on a pipe a crash would lose C's last lines."""
    job.command(argv)
    sys.stdout.flush()
    reader, writer = pty.openpty()
    tty.setraw(writer)
    try:
        child = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer)
    except OSError as error:
        raise SetupError("cannot start {}: {}".format(argv[0], error.strerror)) from error
    finally:
        os.close(writer)
    pending = b""
    while True:
        # A daemon that it leaves behind would keep the terminal open for ever.
        ended = child.poll() is not None
        if not select.select([reader], [], [], 0 if ended else 0.1)[0]:
            if ended:
                break
            continue
        chunk = _read(reader)
        if not chunk:
            break
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
        *lines, pending = (pending[-LONGEST_LINE:] + chunk).split(b"\n")
        for line in lines:
            log.read(line.decode("utf-8", "replace"))
    if pending:
        log.read(pending.decode("utf-8", "replace"))
        print()
    if child.wait() != 0:
        raise ToolFailed(os.path.basename(argv[0]), child.returncode)


def _read(terminal: int) -> bytes:
    try:
        return os.read(terminal, LONGEST_LINE)
    except OSError as error:
        if error.errno != errno.EIO:  # how Linux says that every writer has gone
            raise
        return b""
