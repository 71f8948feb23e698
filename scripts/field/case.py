"""What the benchmark knows about one real failure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from scripts.field import models
from scripts.field.toolchain import Toolchain


@dataclass(frozen=True)
class WrongNumbers:
    explains: Callable[[onnx.GraphProto, Any, Any | None], bool]
    """Whether the case's fault accounts for a wrong output.

    It gets the graph, the right values, and the toolchain's, which are None if it gave none of that size.
    """


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[[], onnx.ModelProto]
    toolchain: Toolchain
    cause: str | WrongNumbers
    """A pattern for the log of a failing run. Only the judge sees it."""
    about: str
    flags: tuple[str, ...] = ()
    timeout: int | None = None
    megabytes: int | None = None
    data_flag: str | None = None
    """`--inputs` or `--calibration`, if nnbisect gets the case's own samples."""
    backend: str | None = None
    """The built-in backend that nnbisect gets in place of the command."""
    own_flags: tuple[str, ...] = ()
    """What a user needs in place of a script: a backend for this toolchain, or a command with `--produces`."""
    size_is_cause: bool = False
    keeps_nothing: bool = False
    """True if the failure is known to need none of the model's names or values."""
    one_place: bool = False
    """True if the fault is known to strike nowhere else in the model."""
    workaround: Mapping[str, str] = field(default_factory=dict)
    """The backend options that are known to cure it."""
    many_runs: bool = False
    """True if the limit of 80 runs is not for this case."""
    no_ticket: bool = False
    """True if the toolchain is not at fault, so that the right result is exit status 1 and no bundle."""

    def model(self) -> Path:
        return models.stored(self.name, self.build)

    def samples(self, patched: Path | None = None) -> list[models.Sample]:
        """Inputs for the case's model, or for a patched one, whose shapes may have been pinned."""
        model = onnx.load(patched or self.model())
        return [models.made_up(model, seed) for seed in range(3 if self.data_flag == "--calibration" else 1)]
