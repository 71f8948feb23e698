"""The product that `--expect-file` asks for: a file or a folder, named by a glob in which `**` spans folders."""

import contextlib
import glob
import itertools
import os
import re
from pathlib import Path, PurePosixPath

_WILDCARD = re.compile(r"(\*+|\?|\[!?[^]]+\])")


class Artifact:
    def __init__(self, pattern: str) -> None:
        parts = PurePosixPath(pattern.replace("{workdir}", ".")).parts
        fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
        self.root = str(PurePosixPath(*fixed))
        """The path up to the first wildcard. A relative one starts in the run's folder."""
        self._wild = parts[len(fixed) :]
        self.is_anywhere = self.root == "." and self._wild[:1] == ("**",)

    @property
    def below_root(self) -> str:
        """An extended regular expression for what follows `root` in the path of each of the product's files."""
        return "".join("(/[^/]+)*" if part == "**" else f"/{_regex(part)}" for part in self._wild) + "(/.*)?"

    def files(self, folder: Path) -> set[tuple[Path, int, int]]:
        """Its files that are not empty, each with a stamp that changes when the file is written."""
        within = os.path.join(glob.escape(str(folder / self.root)), *self._wild)
        found = set()
        for match in map(Path, glob.iglob(within, recursive=True)):
            for path in (match, *match.rglob("*")):
                with contextlib.suppress(OSError):
                    if path.is_file() and (status := path.stat()).st_size:
                        found.add((path, status.st_ino, status.st_ctime_ns))
        return found

    def is_named_by(self, word: str) -> bool:
        """Whether a word of a command is the product, a part of it, or a folder on the way to it."""
        path = PurePosixPath(word)
        if not path.parts or path.is_absolute() != self.root.startswith("/"):
            return False
        if PurePosixPath(self.root).is_relative_to(path):
            return True
        if not path.is_relative_to(self.root):
            return False
        parts = path.relative_to(self.root).parts
        leading = zip(self._wild[:-1], parts, strict=False)
        on_the_way = len(parts) < len(self._wild) and all(
            wild != "**" and re.fullmatch(_regex(wild), part) for wild, part in leading
        )
        return on_the_way or re.fullmatch(self.below_root, "/" + "/".join(parts)) is not None


def _regex(part: str) -> str:
    pieces = _WILDCARD.split(part)
    pieces[::2] = (re.sub(r"[][.^$+(){}|\\]", r"\\\g<0>", text) for text in pieces[::2])
    pieces[1::2] = ({"*": "[^/]*", "?": "[^/]"}.get(w[0], w.replace("[!", "[^")) for w in pieces[1::2])
    return "".join(pieces)
