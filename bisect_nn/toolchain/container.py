"""Run a command in the vendor's container instead of on the host."""

import csv
import io
import os
import shutil
import signal
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.failure.observation import Event
from bisect_nn.sandbox import Command, Ending, Finished
from bisect_nn.toolchain.options import split_words

ENGINE_VARIABLE, ARGUMENTS_VARIABLE = "NNBISECT_CONTAINER_ENGINE", "NNBISECT_CONTAINER_ARGS"
# With Docker's default of 64 MiB, TI's tools die of SIGBUS on an ordinary network.
_SHARED_MEMORY = "4g"
_ENGINE_FAILED = 125
_PATIENCE = 30


@dataclass(frozen=True)
class Container:
    engine: str
    image: str
    """Its id, so that a tag that moves cannot change the toolchain in mid-run."""
    flags: Sequence[str]

    @classmethod
    def find(cls, image: str) -> "Container":
        """Raises unless the engine answers and has the image. Nothing is ever pulled."""
        if image.startswith("-"):
            raise InputError(f"--container takes the name of an image, not {image!r}.")
        extra = split_words(os.environ.get(ARGUMENTS_VARIABLE, ""), ARGUMENTS_VARIABLE)
        engine = _engine()
        name = Path(engine).name
        about = _ask(engine, "info")
        if about.returncode:
            raise ToolchainError(
                f"{name} does not answer. Start it, and check that you may use it. {_said(about)}"
            )
        found = _ask(engine, "image", "inspect", "--format", "{{.Id}}", image)
        if found.returncode:
            raise ToolchainError(f"{name} has no image {image}. Build it, or run: {name} pull {image}")
        # Files in scratch must be the user's to delete. A rootless engine's root is the user already.
        rootless = any(line.strip() in ("rootless", "rootless: true") for line in about.stdout.splitlines())
        user = [] if rootless else ["--user", f"{os.getuid()}:{os.getgid()}"]
        return cls(engine, found.stdout.strip(), (*user, *extra))

    def wrap(self, command: Command, variables: Mapping[str, str], mounts: Sequence[Path]) -> Command:
        """Folders keep their host paths inside, so the command needs no translation."""
        name = f"nnbisect-{uuid.uuid4().hex[:12]}"
        # --init, because the kernel shields a container's first process from its own abort().
        argv = [self.engine, "run", "--rm", "--tty", "--init", "--name", name, "--pull", "never"]
        argv += ["--memory", str(command.memory), "--memory-swap", str(command.memory)]
        argv += ["--ulimit", "core=0", "--shm-size", _SHARED_MEMORY, "--workdir", command.cwd]
        for folder in dict.fromkeys(mounts):
            # A folder with no parent would hide the image itself.
            if folder != folder.parent:
                argv += ["--mount", _bind(str(folder), "readonly")]
        argv += ["--mount", _bind(command.cwd)]
        for key, value in variables.items():
            argv += ["--env", f"{key}={value}"]
        argv += [*self.flags, self.image, *command.argv]
        # Killing the client leaves the container running.
        return replace(command, argv=argv, cleanup=[self.engine, "rm", "--force", name])

    def events(self, finished: Finished) -> list[Event]:
        """What the engine's exit status says that the sandbox cannot see."""
        if finished.ending is Ending.EXITED and finished.status == _ENGINE_FAILED:
            said = " ".join(finished.log.strip().splitlines()[-3:])
            return [{"event": "setup_error", "message": f"the container did not start: {said}"}]
        if finished.ending is Ending.EXITED and finished.status == 128 + signal.SIGKILL:
            return [
                {"event": "out_of_memory", "message": "the container was killed, as it is at its memory cap"}
            ]
        return []


def _engine() -> str:
    wanted = os.environ.get(ENGINE_VARIABLE)
    for name in [wanted] if wanted else ["docker", "podman"]:
        if path := shutil.which(name):
            return os.path.abspath(path)
    raise ToolchainError(f"--container needs {wanted or 'docker or podman'} on PATH.")


def _ask(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolchainError(f"the container engine does not answer: {error}") from None


def _said(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stderr.strip().splitlines()
    return f"It said: {lines[0]}" if lines else ""


def _bind(folder: str, *flags: str) -> str:
    """--mount takes one CSV record. Unlike --volume, it can hold a path with a colon."""
    record = io.StringIO()
    csv.writer(record).writerow(["type=bind", f"source={folder}", f"target={folder}", *flags])
    return record.getvalue().removesuffix("\r\n")
