"""The result of the search for a workaround. It has the user's names in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Attempt:
    change: str
    result: str


@dataclass(frozen=True)
class Workaround:
    """The steps with which the whole model passed."""

    kind: str
    """The kind of its first step, such as `deny list`, `option`, `no-op` or `rewrite`."""
    change: str
    cost: str
    checked: str
    """What was run and compared."""
    options: Mapping[str, str]
    """Backend options to set."""
    model: Path | None
    """The patched model, unless the options are all that it takes."""


@dataclass(frozen=True)
class WorkaroundSearch:
    found: Workaround | None
    tried: Sequence[Attempt]
    """The remedies that did not work."""
    stopped: str
    """Why the search ended before it had tried every remedy, if it did."""
    notes: Path
    """The file that has all of this as text."""
