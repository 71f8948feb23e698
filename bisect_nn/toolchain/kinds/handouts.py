"""What a driver offers for the vendor: the lines of a plain script, and files that it made on the way."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bisect_nn.failure import Observation, events
from bisect_nn.failure.events import ScriptLines, SharedFile

_PLAIN_PATH = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)*", re.ASCII)


@dataclass(frozen=True)
class Handouts:
    lines: Sequence[str] = ()
    shell: bool = False
    inference: str = ""
    reaches_the_end: bool = False
    """True if the script has a step in the run's last stage, so that it can show what happened there."""
    files: Sequence[SharedFile] = ()

    @classmethod
    def of(cls, seen: Observation) -> "Handouts":
        steps, reached = seen.all(ScriptLines), set()
        stage = events.Stage().name
        for event in seen.events:
            stage = event.name if isinstance(event, events.Stage) else stage
            if isinstance(event, ScriptLines):
                reached.add(stage)
        files = {file.path: file for file in seen.all(SharedFile) if _PLAIN_PATH.fullmatch(file.path)}
        return cls(
            [line for step in steps for line in step.lines],
            any(step.shell for step in steps),
            next((step.inference for step in steps if step.inference), ""),
            seen.stage in reached,
            list(files.values()),
        )


def copy_shared(files: Sequence[SharedFile], scratch: Path, target: Path) -> None:
    """Copy the plain files among them. A link could lead anywhere, and an odd name may be the model's."""
    for file in files:
        for source in (scratch / file.path, *(scratch / file.path).rglob("*")):
            place = source.relative_to(scratch)
            if source.is_file() and source.resolve() == source and _PLAIN_PATH.fullmatch(str(place)):
                (target / place).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target / place)
