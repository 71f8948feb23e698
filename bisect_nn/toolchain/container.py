"""Run a command in the vendor's container instead of on the host."""

import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bisect_nn.errors import ToolchainError
from bisect_nn.sandbox import Command

# With Docker's default of 64 MiB, TI's tools die of SIGBUS on an ordinary network.
_SHARED_MEMORY = "4g"


def engine() -> str:
    wanted = os.environ.get("NNBISECT_CONTAINER_ENGINE")
    for name in [wanted] if wanted else ["docker", "podman"]:
        if path := shutil.which(name):
            return path
    raise ToolchainError(f"--container needs {wanted or 'docker or podman'} on PATH.")


def contained(command: Command, image: str, variables: Mapping[str, str], mounts: Sequence[Path]) -> Command:
    """Folders keep their host paths inside, so the command needs no translation."""
    name = f"nnbisect-{uuid.uuid4().hex[:12]}"
    argv = [engine(), "run", "--rm", "--tty", "--init", "--name", name, "--pull", "never"]
    argv += ["--memory", str(command.memory), "--ulimit", "core=0", "--shm-size", _SHARED_MEMORY]
    argv += ["--user", f"{os.getuid()}:{os.getgid()}", "--workdir", command.cwd]
    argv += ["--volume", f"{command.cwd}:{command.cwd}"]
    for folder in mounts:
        argv += ["--volume", f"{folder}:{folder}:ro"]
    for key, value in variables.items():
        argv += ["--env", f"{key}={value}"]
    return replace(command, argv=[*argv, image, *command.argv], cleanup=[engine(), "rm", "--force", name])
