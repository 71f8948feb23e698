"""What identifies a toolchain, so that a stored verdict is never used for another one."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

_HASHED_WHOLE = 16 << 20
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
_SOURCES = (".py", ".sh")
_MAX_SIBLINGS = 200


def fingerprint(
    facts: object, paths: Iterable[str], env: Mapping[str, str], variables: Iterable[str] = ()
) -> str:
    values = [(name, env.get(name)) for name in (*_SEARCH_PATHS, *variables)]
    stamps = [_stamp(Path(path)) for path in paths]
    return hashlib.sha256(repr((facts, values, stamps)).encode(errors="replace")).hexdigest()


def _stamp(path: Path) -> object:
    try:
        if path.is_dir():
            return str(path.resolve())
        # A script is also what it imports from beside itself, and an interpreter also its packages.
        siblings = (
            sorted(path.parent.glob(f"*{path.suffix}"))[:_MAX_SIBLINGS] if path.suffix in _SOURCES else []
        )
        packages = sorted(
            entry.name for entry in path.parent.parent.glob("lib/python*/site-packages/*.dist-info")
        )
        return [_content(file) for file in (path, *siblings)], packages
    except OSError:
        return None


def _content(path: Path) -> object:
    status = path.stat()
    if status.st_size > _HASHED_WHOLE or not path.is_file() or not os.access(path, os.R_OK):
        return str(path.resolve()), status.st_size, status.st_mtime_ns
    return hashlib.sha256(path.read_bytes()).hexdigest()
