"""A log of bounded size."""

import re
from collections.abc import Sequence

HEAD = TAIL = 256 * 1024
NOTABLE = 128 * 1024
_LINE = 2000
GAP = re.compile(r"\n\[\.\.\. \d+ bytes left out, but for these lines \.\.\.\]\n(.*?)\[\.\.\.\]\n", re.DOTALL)
"""Matches the middle of a log that was cut, with the notable lines as its group."""


class BoundedLog:
    """Keeps the head, the tail, and the first notable lines between them."""

    def __init__(self, notable: Sequence[str] = ()) -> None:
        self._notable = notable
        self._head = bytearray()
        self._tail = bytearray()
        self._kept: dict[str, str] = {}
        self._room = NOTABLE
        self._dropped = 0

    def write(self, data: bytes) -> None:
        room = HEAD - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > 2 * TAIL:
            end = self._tail.rfind(b"\n", 0, len(self._tail) - TAIL) + 1 or len(self._tail) - TAIL
            self._sift(self._tail[:end].decode(errors="replace"))
            self._dropped += end
            del self._tail[:end]

    def text(self) -> str:
        gap = ""
        if self._dropped:
            notice = f"[... {self._dropped} bytes left out, but for these lines ...]"
            gap = "\n".join(["", notice, *self._kept.values(), "[...]", ""])
        return (self._head + gap.encode() + self._tail).decode(errors="replace")

    def _sift(self, text: str) -> None:
        if self._room <= 0:
            return
        # Lines are clipped, because the patterns take quadratic time on a very long one.
        text = "\n".join(dict.fromkeys(line[:_LINE] for line in text.replace("\r", "\n").split("\n")))
        starts = {
            text.rfind("\n", 0, hit.start()) + 1
            for pattern in self._notable
            for hit in re.finditer(pattern, text, re.MULTILINE)
        }
        for start in sorted(starts):
            line = text[start : start + _LINE].partition("\n")[0]
            # Lines that differ only in a counter would use up the room before the one that matters.
            if self._room > 0 and (form := re.sub(r"\d+", "", line)) not in self._kept:
                self._kept[form] = line
                self._room -= len(line) + 1
