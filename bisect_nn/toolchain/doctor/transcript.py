"""A record of `doctor`'s runs for nnbisect's maintainers, who may not have that toolchain."""

import platform
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bisect_nn.failure import Observation, events
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.doctor.conformance import CheckReport
from bisect_nn.toolchain.privacy import redactor_for
from bisect_nn.toolchain.registry.lookup import built_in_backends, find_backend
from bisect_nn.version import __version__


def transcript(config: Config, checks: Sequence[CheckReport]) -> str:
    """Only doctor's own models were run. Paths, user and host names, devices and secrets are replaced."""
    backend = "--cmd" if config.cmd else str(config.backend or "ort")
    folders = [config.base, tempfile.gettempdir(), *([config.path(config.sdk)] if config.sdk else [])]
    if not config.cmd and backend not in built_in_backends():
        folders.append(str(find_backend(backend, Path(config.base)).folder))
        backend = "the user's own"
    redact = redactor_for(config, folders, (check.device for check in checks if check.device))
    lines = [
        f"nnbisect {__version__} on Python {platform.python_version()}, {platform.machine()}",
        f"backend: {backend}",
        # A value may name the user's tensors. Those that reached the toolchain are in the commands below.
        f"options: {', '.join(config.options) or 'none'}",
    ]
    for check in checks:
        where = f" on {check.device}" if check.device else ""
        lines += ["", f"==== {check.name}{where}: {check.result.value}", check.message]
        for number, run in enumerate(check.runs, 1):
            lines += ["", f"-- run {number}: exit status {run.status}, {run.seconds:.1f} s", *_steps(run)]
            lines += [f"| {line}" for line in run.log.strip().splitlines()]
    return redact("\n".join(lines)) + "\n"


def _steps(run: Observation) -> Iterator[str]:
    for event in run.events:
        if isinstance(event, events.CommandLine):
            yield "$ " + (event.argv[0] if len(event.argv) == 1 else shlex.join(event.argv))
        else:
            content = event.to_json()
            tag = content.pop("event")
            details = (str(value) for value in content.values() if value != "" and value is not False)
            yield " ".join([f"[{tag}]", *details])
