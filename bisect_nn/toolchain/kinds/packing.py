"""How a toolchain tells a bundle's repro.sh what to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


class ScriptWriter(Protocol):
    """Turns the user's paths and words into shell text that takes them from variables."""

    def python(self) -> str:
        """The shell word for the Python that has the toolchain."""

    def program(self, path: str) -> str: ...

    def word(self, text: str) -> str: ...

    def link(self, name: str, path: str) -> None:
        """The command expects `path` under `name` in its working folder."""

    def need_device(self) -> None: ...

    def portable(self, content: Any) -> Any:
        """JSON content with `${VARIABLE}` for each of the user's paths. driverkit expands them."""


@dataclass(frozen=True)
class Packed:
    command: str
    """A line of shell."""
    variables: Mapping[str, str]
    """What the script exports first."""
    typed: Sequence[str]
    """What the bundle repeats of the user's own words, which may hold the model's names."""
    typed_variables: Sequence[str] = ()
    """Those of `variables` that the user wrote into the command."""
    sdk_variables: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """The backend's options as the driver got them for this model."""
    files: Mapping[Path, str] = field(default_factory=dict)
    """Files to copy in, each with its place in the bundle."""
    exits_3_on_bad_setup: bool = False
    data: Sequence[str] = ()
    """The places of those of `files` that are the user's own data."""
    withheld: Sequence[str] = ()
    """The places of files that the command may need, and that the bundle does not have."""
    folders: Sequence[str] = ()
    """The folders that the command expects to find in its working folder, empty."""
