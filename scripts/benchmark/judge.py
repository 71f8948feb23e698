"""Ask a case's toolchain about one model, outside any tool's count of runs."""

import subprocess
import tempfile
from pathlib import Path

from scripts.benchmark import trace
from scripts.benchmark.cases import Case


def judge(case: Case, model: Path, inputs: Path | None = None) -> trace.Run:
    """A flaky fault strikes every time here."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "trace.jsonl")
        files = [model, inputs] if inputs and case.reads_inputs else [model]
        command = [*case.toolchain(record), *(str(file.absolute()) for file in files)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if not record.exists():
            raise RuntimeError(f"the toolchain of {case.name} broke on {model}:\n{done.stderr}")
        return trace.read(record)[0]
