"""What repro.sh needs from the machine that it runs on. The user's paths and private words become variables."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisect_nn.failure.redact import Redactor, is_system_path
from bisect_nn.failure.redact.paths import is_file_name, path_spans_in_word
from bisect_nn.failure.redact.redactor import disjoint
from bisect_nn.toolchain.files import PLACEHOLDER, PLACEHOLDERS

_PYTHON = "NNBISECT_PYTHON"


@dataclass(frozen=True)
class Need:
    """A file, program or private word of the user's, which the script reads from an environment variable."""

    variable: str
    meaning: str
    packed: str = ""
    """Its place in the bundle, if it was included."""
    programs: Sequence[str] = ()
    """Names to look for on PATH."""
    link: str = ""
    """The name by which the command expects it in the working folder."""


class Needs:
    """Collects the variables that the script will read.

    It implements the `ScriptWriter` that toolchains pack with.
    """

    def __init__(self, included: Mapping[Path, str], redact: Redactor, names: Collection[str]) -> None:
        """`names` are those of the model, some of which look like paths."""
        self._included, self._redact, self._names = included, redact, names
        self._needs: dict[str, Need] = {}

    def __iter__(self) -> Iterator[Need]:
        return iter(self._needs.values())

    def python(self) -> str:
        self._needs[_PYTHON] = Need(
            _PYTHON, "the Python that has the toolchain", programs=["python3", "python"]
        )
        return f'"${_PYTHON}"'

    def program(self, path: str) -> str:
        name = os.path.basename(path)
        if re.fullmatch(r"python[\d.]*", name):
            return self.python()
        if is_system_path(path) and name in ("sh", "bash", "env"):
            return name
        need = Need("NNBISECT_PROGRAM", f"the program {name}", self._included.get(Path(path), ""), [name])
        self._needs[path] = need
        return f'"${need.variable}"'

    def link(self, name: str, path: str) -> None:
        self._needs[path] = replace(self._need_file(path), programs=(), link=name)

    def need_device(self) -> None:
        self._needs["device"] = Need("NNBISECT_DEVICE", "the device, as adb, adb:SERIAL or ssh:HOST")

    def need_secret(self, variable: str) -> None:
        self._needs[variable] = Need(variable, "your own value for it")

    def portable(self, content: Any) -> Any:
        """Part of a request, with `${VARIABLE}` for each path of the user's. The driver expands them."""
        if isinstance(content, dict):
            return {key: self.portable(value) for key, value in content.items()}
        if isinstance(content, list):
            return [self.portable(item) for item in content]
        if isinstance(content, str):
            return "".join(f"${{{text}}}" if variable else text for variable, text in self._pieces(content))
        return content

    def word(self, word: str) -> str:
        parts = []
        for variable, text in self._pieces(word):
            if variable:
                parts.append(f'"${text}"')
                continue
            for at, piece in enumerate(PLACEHOLDER.split(text)):
                if at % 2:
                    parts.append(f'"$work"/{PLACEHOLDERS[piece]}'.removesuffix("/"))
                elif piece:
                    parts.append(shlex.quote(piece))
        return "".join(parts) or "''"

    def _need_file(self, path: str) -> Need:
        if path not in self._needs:
            number = sum(need.variable.startswith("NNBISECT_FILE") for need in self._needs.values()) + 1
            name = os.path.basename(path)
            # A folder's name is often the project's.
            is_file = os.path.isfile(path)
            meaning = f"the file {self._redact(name)}" if is_file else "a folder that the command names"
            packed = self._included.get(Path(path), "")
            on_path = [name] if is_file and self._redact(name) == name else []
            self._needs[path] = Need(f"NNBISECT_FILE{number}", meaning, packed, on_path)
        return self._needs[path]

    def _pieces(self, word: str) -> list[tuple[bool, str]]:
        """Split a word into pieces. Each is (True, a variable's name) or (False, literal text)."""
        secrets = list(self._redact.private_words(word))
        paths = [
            (start, start + len(private), "")
            for start, end in path_spans_in_word(word)
            if (private := self._private_part(word[start:end]))
        ]
        pieces, done = [], 0
        for start, end, what in disjoint([*paths, *secrets]):
            need = self._need_word(word[start:end], what) if what else self._need_file(word[start:end])
            pieces += [(False, word[done:start]), (True, need.variable)]
            done = end
        return [*pieces, (False, word[done:])]

    def _need_word(self, word: str, what: str) -> Need:
        number = sum(need.variable.startswith("NNBISECT_WORD") for need in self._needs.values()) + 1
        need = Need(f"NNBISECT_WORD{number}", f"the {what} that the command names")
        return self._needs.setdefault(f"word {word}", need)

    def _private_part(self, path: str) -> str:
        """All of a path, or the folder of a file that does not exist yet. Empty if it says nothing of the user."""
        if is_system_path(path) or path in self._names:
            return ""
        path = re.sub(r"/[^/]*[*?{].*", "", path)
        private = os.path.dirname(path) if is_file_name(path) and not os.path.exists(path) else path
        return "" if private.rstrip("/") in ("", "/tmp") else private
