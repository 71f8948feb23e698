"""The cause by which signatures of scheme 1 know a failure: the first line that looks like an error.

Bundles and nightly stores hold such signatures, and a new run can be compared with one only if it is read in
the same way. So nothing here may change.
"""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from bisect_nn.failure import rules
from bisect_nn.failure.frames import python_site
from bisect_nn.failure.masking import mask

_MAX_ERROR_LINES = 200
_WARNING_LINE = re.compile(
    r"(?i)^.{0,60}?(?:\bwarn(?:ing)?\b|\w+Warning: |<W>|\[[WIV][:\] ]|\binfo\b)|\b(?:0|no) errors\b"
)
_TRACEBACK = "Traceback (most recent call last):"
_RAISED = re.compile(r"^([A-Za-z_][\w.]*)(?::(.*))?$")


@dataclass(frozen=True)
class Raised:
    type: str
    message: str
    site: str
    start: int
    """Where in the log the first traceback begins."""


@dataclass(frozen=True)
class ErrorLines:
    names: Collection[str]
    noise: Collection[str]
    """Masked error lines that a trivial model prints too."""

    def masked(self, log: str) -> set[str]:
        return {mask(line, self.names) for line in _error_lines(log)}

    def first(self, log: str) -> str:
        return next((line.strip() for line in _error_lines(log) if self._is_new(line)), "")

    def last(self, log: str) -> str:
        """The log's last line, if it is an error."""
        line = log.rstrip().rpartition("\n")[2]
        return line.strip() if _is_error(line) and self._is_new(line) else ""

    def _is_new(self, line: str) -> bool:
        return not self.noise or mask(line, self.names) not in self.noise


def last_exception(log: str) -> Raised | None:
    """The last Python exception in the log. It need not be the last line, since warnings may follow a traceback."""
    _, found, after = log.rpartition(_TRACEBACK)
    if not found:
        return None
    lines = after.split("\n")[1:]
    for at, line in enumerate(lines):
        if raised := _RAISED.match(line):
            message = [(raised[2] or "").strip()]
            for more in lines[at + 1 : at + 5]:
                if raised[2] is None or message[-1][-1:] not in ("", ":"):
                    break
                message.append(more.strip())
            name = raised[1].rpartition(".")[2]
            return Raised(name, " ".join(message).strip(), python_site(lines[:at]), log.index(_TRACEBACK))
    return None


def _error_lines(log: str) -> Iterator[str]:
    return itertools.islice(filter(_is_error, dict.fromkeys(log.split("\n"))), _MAX_ERROR_LINES)


def _is_error(line: str) -> bool:
    return (
        re.search(rules.ERROR_LINE, line) is not None
        and _WARNING_LINE.search(line) is None
        and not line.startswith("[driver] ")
    )
