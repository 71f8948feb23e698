"""A backend's two runs for the vendor: one that keeps the driver's files, and one of the plain script."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from bisect_nn.failure import Observation, events
from bisect_nn.failure.events import Event
from bisect_nn.graph.candidate import Candidate
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.files import OUTPUTS
from bisect_nn.toolchain.kinds.backend import BackendToolchain
from bisect_nn.toolchain.kinds.handouts import Handouts, copy_shared
from bisect_nn.toolchain.kinds.output_checks import comparison_events
from bisect_nn.toolchain.registry.manifest import SHARED


class KeepingFiles(BackendToolchain):
    """The driver as ever, but the files that it shares are copied to `target` before scratch goes."""

    def __init__(self, config: Config, target: Path) -> None:
        super().__init__(config)
        self._target = target

    def read_events(self, folder: Path, status: int) -> list[Event]:
        seen = super().read_events(folder, status)
        copy_shared(Handouts.of(Observation(status, "", 0, seen)).files, folder, self._target)
        return seen


class RunningScript(BackendToolchain):
    """A plain script in place of the driver. It has the model's files and those beside it, and no driverkit."""

    def __init__(self, config: Config, script: Path, model: Candidate, driver_run: Observation) -> None:
        """The script reports nothing. It is taken to end in the driver's last stage, and to write the same files."""
        super().__init__(replace(config, repeat=None).without_comparing())
        self._script, self._model, self._judged_by = script, model, config
        self._reported = [events.Stage(driver_run.stage), *driver_run.all(events.Quantized)]

    def write_files(self, candidate: Candidate | None, folder: Path, timeout: float) -> None:
        super().write_files(candidate, folder, timeout)
        shutil.copytree(self._script.parent, folder, dirs_exist_ok=True)

    def argv(self, folder: Path) -> list[str]:
        return ["sh" if self._script.suffix == ".sh" else self.python, self._script.name]

    def variables(self) -> dict[str, str]:
        variables = super().variables()
        if not self.config.container:
            paths = variables["PYTHONPATH"].split(os.pathsep)
            variables["PYTHONPATH"] = os.pathsep.join(path for path in paths if path != str(SHARED))
            variables["PATH"] = os.pathsep.join([os.path.dirname(self.python), os.environ.get("PATH", "")])
        return variables

    def read_events(self, folder: Path, status: int) -> list[Event]:
        seen: list[Event] = list(self._reported)
        if status == 1 and (folder / OUTPUTS).exists():
            seen += comparison_events(self._model, folder, seen, self._judged_by, self.precision)
        return [*seen, events.Completed()] if status == 0 else seen
