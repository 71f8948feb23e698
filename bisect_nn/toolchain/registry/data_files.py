"""The files besides code that a backend's driver reads from its own folder."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bisect_nn.failure.redact import is_secret_name

_STRING = re.compile(r"\"([^\"\n]*)\"|'([^'\n]*)'")
_FIELD = re.compile(r"\{[^{}]*\}|%[sd]")
_PRIVATE = re.compile(r"(?:^|/)\.|\.(?:pem|key|lic|onnx|onnx\.data|npz)$|licen[cs]e|id_rsa", re.IGNORECASE)
# A folder that holds one of these is an environment or an output folder, and nothing in it is the driver's data.
_NOT_DATA = {"pyvenv.cfg", ".nnbisect", "conda-meta"}
_MOST_FILES, _LARGEST = 1000, 16 << 20


def data_files(folder: Path, sources: Iterable[Path], globs: Sequence[str]) -> dict[str, Path]:
    """The files that match `globs`, and those whose name or folder stands in a string of one of `sources`.

    The folder may be the user's whole project, so a file that nothing names is not the backend's.
    """
    names: set[str] = set()
    for source in sources:
        with contextlib.suppress(OSError):
            for quoted in _STRING.findall(source.read_text(encoding="utf-8", errors="replace")):
                # A string such as "{}.json" or "{}/ops.txt" names whatever it may be filled in to.
                parts = _FIELD.sub("*", "".join(quoted)).split("/")
                names.update(part for part in parts if re.search(r"\w", part))
    named = (path for name in sorted(names) for path in _called(folder, name))
    found = (file for path in (*named, *_listed(folder, globs)) for file in _files_in(path))
    return {str(path.relative_to(folder)): path for path in found}


def may_be_posted(folder: Path, place: str, globs: Sequence[str]) -> bool:
    """Unless the manifest lists it, a file stays behind if it is large, or looks like a secret or the user's model."""
    path = folder / place
    if any(path.is_relative_to(listed) for listed in _listed(folder, globs)):
        return True
    secret = _PRIVATE.search(place) or is_secret_name(path.stem)
    return not secret and path.stat().st_size <= _LARGEST


def _listed(folder: Path, globs: Sequence[str]) -> list[Path]:
    return [path for pattern in globs for path in sorted(folder.glob(pattern))]


def _called(folder: Path, name: str) -> list[Path]:
    # Every run has a model of its own, so a driver's "model.onnx" is not the one beside it.
    if name in ("model.onnx", "inputs.npz", "outputs.npz", "request.json", "events.jsonl", "__pycache__"):
        return []
    if "*" not in name:
        return [folder / name]
    patterned = fnmatch.filter(os.listdir(folder), name) if re.search(r"\.\w+$", name) else []
    return [folder / entry for entry in sorted(patterned) if (folder / entry).is_file()]


def _files_in(path: Path) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
    count = 0
    for parent, folders, files in os.walk(path) if os.path.isdir(path) else ():
        skipped = _NOT_DATA & {*folders, *files} or count > _MOST_FILES
        folders[:] = [] if skipped else sorted(set(folders) - {"__pycache__", ".git"})
        count += len(files)
        yield from () if skipped else filter(os.path.isfile, (Path(parent, file) for file in sorted(files)))
