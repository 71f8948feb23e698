"""What identifies a toolchain, so that a stored verdict is never used for another one."""

import contextlib
import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_HASHED_WHOLE = 1 << 20
_MAX_FILES = 5000
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
# These differ from one terminal or batch job to the next, and do not change a verdict.
_INCIDENTAL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|TMPDIR|TERM|DISPLAY|HOSTNAME|COLUMNS|LINES|(?:SSH|SLURM|CI)_\w+"
)
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_WORD = re.compile(r"[\w./+@~-]+")
_STRING = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'")
_IMPORT = re.compile(r"(?:(?:^|[;\"']|-c) *(?:import|from) |-m +)([\w., ]*)", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


class Reach:
    """The files and variables that a command depends on, as far as reading it and its scripts can tell.

    A script depends on the programs that it calls and the modules that it imports from beside itself. Taking
    a word for one of those by mistake costs nothing until that file changes.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.files: set[Path] = set()
        self.variables: set[str] = set()
        self.shell_scripts: list[str] = []
        """The text of each."""
        self._commands: set[str] = set()
        self._unread: list[Path] = []
        for folder in self._listed("LD_LIBRARY_PATH"):
            self.files.update(folder.glob("*.so*"))

    def add_files(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self._add(path)
        while self._unread:
            script = self._unread.pop()
            try:
                text, folder = script.read_text(errors="replace"), script.resolve().parent
            except OSError:
                continue
            shebang = text.partition("\n")[0] if text.startswith("#!") else ""
            self._add_imported(text, folder)
            if script.suffix == ".py" or "python" in shebang:
                text = " ".join([shebang, *_STRING.findall(text)])  # Python names a file only in a string.
            elif script.suffix == ".sh" or re.search(r"sh\b", shebang):
                self.shell_scripts.append(text)
            self._add_named(text, folder)

    def add_command(self, words: Sequence[str], folder: Path) -> None:
        """Add what a command names. `folder` is the folder in which it was typed."""
        self._add_imported(" ".join(words), folder)
        self._add_named(" ".join(words), folder)
        self.add_files(folder / path for word in words for path in (word, word.partition("=")[2]))

    def _add_named(self, text: str, folder: Path) -> None:
        names = set(re.findall(r"\w+", text)) & self._env.keys()
        self.variables.update(name for name in names if not _INCIDENTAL.fullmatch(name))
        text = _VARIABLE.sub(lambda found: self._env.get(found[1], ""), text)
        for word in {*_WORD.findall(text), *(quoted[1:-1] for quoted in _STRING.findall(text))}:
            # What is left of "$(dirname $0)/tool" looks absolute.
            for path in {os.path.expanduser(word), word.lstrip("/")}:
                self._add(folder / path)
            if "/" not in word and word not in self._commands:
                self._commands.add(word)
                if program := shutil.which(word, path=self._env.get("PATH")):
                    self._add(Path(program))

    def _add_imported(self, text: str, folder: Path) -> None:
        for module in set(re.findall(r"\w+", " ".join(_IMPORT.findall(text)))):
            for root in (folder, *self._listed("PYTHONPATH")):
                self._add_module(root / module)

    def _add_module(self, path: Path) -> None:
        self._add(Path(f"{path}.py"))
        if os.path.isfile(path / "__init__.py") and path / "__init__.py" not in self.files:
            code = (file for file in path.rglob("*") if file.suffix in (".py", ".so"))
            self.files.update(itertools.islice(code, _MAX_FILES))

    def _add(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if path in self.files or str(path).startswith(_NOT_FILES) or not os.path.isfile(path):
            return
        self.files.add(path)
        if path.name.startswith("python"):
            # An interpreter's packages count too. Installing one writes its RECORD anew.
            self.files.update(path.parent.parent.glob("lib/python*/site-packages/*.dist-info/RECORD"))
        with contextlib.suppress(OSError), path.open("rb") as file:
            is_script = path.suffix in (".py", ".sh") or file.read(2) == b"#!"
            own = not str(path).startswith(("/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/"))
            if is_script and own and path.stat().st_size <= _HASHED_WHOLE:
                self._unread.append(path)

    def _listed(self, variable: str) -> list[Path]:
        return [Path(entry) for entry in self._env.get(variable, "").split(":") if entry]


def digest(
    facts: tuple[object, ...],
    files: Iterable[Path],
    env: Mapping[str, str],
    variables: Iterable[str],
    fixed: Mapping[Path, str] | None = None,
) -> str:
    """`facts` must be plain data. The files in `fixed` count by the given value, and not by their content."""
    fixed = fixed or {}
    values = [(name, env.get(name)) for name in sorted({*_SEARCH_PATHS, *variables})]
    contents = [(str(path), fixed.get(path) or _content(path)) for path in sorted({*files, *fixed})]
    return hashlib.sha256(repr((facts, values, contents)).encode(errors="replace")).hexdigest()


def stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _content(path: Path) -> object:
    """Small files count by content, so that a fresh checkout of the same script keeps its verdicts."""
    with contextlib.suppress(OSError):
        if path.stat().st_size <= _HASHED_WHOLE:
            return hashlib.sha256(path.read_bytes()).hexdigest()
    return os.path.realpath(path), stamp(path)
