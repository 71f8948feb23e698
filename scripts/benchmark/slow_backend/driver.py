"""The planted toolchain as a backend whose import takes two seconds. The project must be on PYTHONPATH."""

import functools
import signal
import sys
import time
from pathlib import Path

from driverkit import Job, main

_IMPORT_SECONDS = 2


@functools.cache
def _import() -> None:
    started = time.monotonic()
    import scripts.benchmark.faults  # noqa: F401

    time.sleep(max(_IMPORT_SECONDS - (time.monotonic() - started), 0))


def locate(job: Job) -> None:
    _import()
    job.version("npuc 1.0")


def run(job: Job, _toolchain: None) -> None:
    from scripts.benchmark.faults import lookup
    from scripts.benchmark.view import View

    job.stage("compile")
    fault = lookup(job.options["fault"])
    if culprit := fault.find(View(Path(job.model))):
        print(fault.message.format(node=culprit.name or culprit.output[0]), flush=True)
        if fault.status < 0:
            signal.raise_signal(-fault.status)
        sys.exit(fault.status)


if __name__ == "__main__":
    main(locate, run)
