"""What became of TVM's import into TIDL, which only its printed lines tell.

Its status is 1 even when no subgraph was offloaded, and 0 both when the import was skipped and when TIDL did
not start. The newest entry point throws the status away.
"""

import contextlib
import re
import sys
from typing import Any, Iterator, List

import ti_artifacts

from driverkit import Job, NullBuild, Undecided

FAILED = re.compile(
    r"TIDL import of Relay IR graph failed|TIDL initialization failed|Error fetching OD MetaArch"
)
IMPORTED = re.compile(r"TIDL import of (\d+) Relay IR subgraphs succeeded")
COUNTS = re.compile(r"Offloaded Nodes - (\d+), Total Nodes - (\d+)")


class ImportStatus:
    """It stands in for `sys.stdout`, and passes everything on."""

    def __init__(self) -> None:
        self._stream = sys.stdout
        self._printed: List[str] = []

    def write(self, text: str) -> int:
        self._printed.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def require_offload(self, job: Job) -> None:
        printed = "".join(self._printed)
        failed, imported, counts = FAILED.search(printed), IMPORTED.search(printed), COUNTS.search(printed)
        if failed:
            raise NullBuild(failed.group(0))
        subgraphs = int(imported.group(1)) if imported else ti_artifacts.imported_networks()
        if not subgraphs:
            job.emit("offloaded", count=0, total=job.node_count)
            raise Undecided("not exercised: TVM offloaded no subgraph to TIDL")
        if counts and int(counts.group(1)):
            job.offloaded(int(counts.group(1)), int(counts.group(2)), subgraphs)
        ti_artifacts.require_memory_plans(job, subgraphs)


@contextlib.contextmanager
def import_status() -> Iterator[ImportStatus]:
    status: Any = ImportStatus()
    with contextlib.redirect_stdout(status):
        yield status
