"""What backends and commands share: each run is a process in the sandbox, in a fresh scratch folder."""

import contextlib
import errno
import glob
import os
import shutil
import subprocess
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bisect_nn.errors import ToolchainError
from bisect_nn.failure import Observation, RuleKind, events, rules
from bisect_nn.failure.events import Event
from bisect_nn.graph.candidate import Candidate
from bisect_nn.sandbox import Command, Ending, Finished, Sandbox
from bisect_nn.text.progress import Notify
from bisect_nn.text.units import memory_text
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.container.image import Container
from bisect_nn.toolchain.debugger.gdb import debugged, gdb
from bisect_nn.toolchain.kinds import output_checks
from bisect_nn.toolchain.kinds.base import Cancelled, Slot, Start, Toolchain
from bisect_nn.toolchain.kinds.handouts import copy_shared
from bisect_nn.toolchain.kinds.placement import with_placement
from bisect_nn.toolchain.kinds.product import check_product
from bisect_nn.toolchain.kinds.repeats import repeated
from bisect_nn.toolchain.kinds.warm_worker import WarmWorker

# ONNX Runtime is inside many toolchains, and reports to its maker unless told not to.
_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "PYTHONFAULTHANDLER": "1"}
# After SIGTERM a driver gets this long to clean up on its device.
_DEVICE_GRACE = 10.0
_FULL_DISK = 1 << 16
_WORKER_TIMEOUT = 120.0


class SandboxedToolchain(Toolchain):
    def __init__(self, config: Config, notify: Notify) -> None:
        super().__init__(config)
        self._notify = notify
        self.can_debug = bool(gdb()) and not (config.devices or config.container)

    @abstractmethod
    def argv(self, folder: Path) -> list[str]: ...

    @abstractmethod
    def read_events(self, folder: Path, status: int) -> list[Event]:
        """What the run in `folder` reported."""

    @abstractmethod
    def mounts(self) -> list[Path]:
        """The folders, besides scratch, that a container must see."""

    def variables(self) -> dict[str, str]:
        """What is added to the user's environment."""
        return dict(_ENVIRONMENT)

    @cached_property
    def container(self) -> Container | None:
        return Container.find(self.config.container, self._notify) if self.config.container else None

    def open_slots(self, jobs: int) -> Sequence[Slot]:
        container = self.container
        _start_adb_server(self.config.devices)
        return [
            _SandboxSlot(self, container, device, self._notify)
            for device in self.config.devices or [""] * jobs
        ]

    def _program(self, given: str, flag: str) -> str:
        """The absolute path of a program that the user named, unless it is a container's."""
        if self.config.container:
            return given
        path = self.config.path(given) if "/" in given else shutil.which(given)
        if path and os.path.isfile(path):
            if os.access(path, os.X_OK):
                return os.path.abspath(path)
            raise ToolchainError(
                f"{flag}: {given} is not executable. Run chmod +x on it, or name its interpreter."
            )
        local = (
            f" For the file in this folder, write ./{given}."
            if os.path.isfile(self.config.path(given))
            else ""
        )
        raise ToolchainError(f"{flag}: the program {given} was not found.{local}")


class _SandboxSlot:
    def __init__(
        self, toolchain: SandboxedToolchain, container: Container | None, device: str, notify: Notify
    ) -> None:
        self._toolchain, self._container, self._device = toolchain, container, device
        self._sandbox = Sandbox()
        self._worker = WarmWorker(self._sandbox, self._worker_command, notify)

    def close(self) -> None:
        self._sandbox.close()

    def warm_up(self, cancel: threading.Event) -> None:
        self._worker.is_ready(cancel)

    def observe(
        self, candidate: Candidate | None, timeout: float, start: Start, cancel: threading.Event | None
    ) -> Observation:
        config = self._toolchain.config
        return repeated(
            lambda left: self._start(candidate, left, timeout, start, cancel),
            config.inferences if candidate else 1,
            timeout,
            replace(self._toolchain.classifier, is_known_to_run=True),
        )

    def _start(
        self,
        candidate: Candidate | None,
        left: float,
        timeout: float,
        start: Start,
        cancel: threading.Event | None,
    ) -> Observation:
        """Start the toolchain once. `left` is what the earlier starts of this run have left of `timeout`."""
        toolchain, config, sandbox = self._toolchain, self._toolchain.config, self._sandbox
        is_warm = start is Start.WARM and toolchain.forks and self._worker.is_ready(cancel)
        place = self._worker if is_warm else sandbox
        with place.scratch() as folder:
            toolchain.write_files(candidate, folder, left)
            command = self._command(folder, left)
            artifact = toolchain.artifact
            before = artifact.files(folder) if artifact else set()
            finished = place.run(debugged(command) if start is Start.DEBUG else command, cancel)
            has_product = not artifact or not artifact.files(folder) <= before
            checks: list[Event] = []
            if candidate and config.produces and has_product and _ended_well(finished):
                finished, checks = check_product(config, candidate, sandbox, command, finished, cancel)
            if finished.ending is Ending.CANCELLED:
                raise Cancelled
            # On a full disk a toolchain fails in ways that say nothing about the model.
            if shutil.disk_usage(sandbox.root).free < _FULL_DISK:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(sandbox.root.parent))
            seen = [
                *toolchain.read_events(folder, finished.status),
                *checks,
                *_sandbox_events(finished, timeout, command.memory),
            ]
            seen += self._container.events(finished) if self._container else []
            if toolchain.keeps_quantized_in:
                _copy_quantized(seen, folder, toolchain.keeps_quantized_in)
            if candidate and _ended_well(finished):
                if not has_product:
                    seen.append(events.NullBuild(f"no file matches {config.expect_file}"))
                if config.compares:
                    seen += output_checks.comparison_events(
                        candidate, folder, seen, config, toolchain.precision
                    )
            observation = Observation(finished.status, finished.log, finished.seconds, seen)
            return with_placement(observation, candidate, toolchain.rules) if candidate else observation

    def _worker_command(self, folder: Path) -> Command:
        self._toolchain.write_files(None, folder, _WORKER_TIMEOUT)
        return self._command(folder, _WORKER_TIMEOUT)

    def _command(self, folder: Path, timeout: float) -> Command:
        toolchain, config = self._toolchain, self._toolchain.config
        # What a toolchain puts in its temporary folder then goes away with the rest of scratch.
        (folder / ".tmp").mkdir(exist_ok=True)
        variables = {**toolchain.variables(), "TMPDIR": str(folder / ".tmp"), "NNBISECT_DEVICE": self._device}
        notable = [rule.pattern for rule in toolchain.rules if rule.kind is not RuleKind.IGNORE]
        command = Command(
            toolchain.argv(folder),
            str(folder),
            {**os.environ, "PWD": str(folder), "PAGER": "cat", **variables},
            timeout,
            config.memory_cap,
            grace=_DEVICE_GRACE if self._device else Command.grace,
            notable=[*rules.NOTABLE, *notable, *filter(None, [config.match])],
        )
        return self._container.wrap(command, variables, toolchain.mounts()) if self._container else command


def _ended_well(finished: Finished) -> bool:
    return finished.status == 0 and finished.ending is Ending.EXITED


def _copy_quantized(seen: Sequence[Event], scratch: Path, target: Path) -> None:
    """A model's external data is in files whose names start with its own."""
    for model in (Path(event.path) for event in seen if isinstance(event, events.Quantized)):
        names = (str(path.relative_to(scratch)) for path in scratch.rglob(f"{glob.escape(model.name)}*"))
        copy_shared([events.SharedFile(name) for name in names], scratch, target)


def _sandbox_events(finished: Finished, timeout: float, memory: int) -> Iterator[Event]:
    yield from map(events.OrphanDied, finished.orphan_signals)
    match finished.ending:
        case Ending.TIMEOUT:
            yield events.Hang(f"no end after {timeout:g} s")
        case Ending.MEMORY:
            yield events.OutOfMemory(f"over the cap of {memory_text(memory)}, or processes without end")
        case Ending.NOT_STARTED:
            yield events.SetupError(finished.log)


def _start_adb_server(devices: Sequence[str]) -> None:
    """The server must start outside the sandbox, which would kill it after each run. The driver reports trouble."""
    if any(device.startswith("adb") for device in devices):
        null = subprocess.DEVNULL
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["adb", "start-server"], stdin=null, stdout=null, stderr=null, timeout=60)
