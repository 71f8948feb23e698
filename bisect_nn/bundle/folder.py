"""The output folder. Only nnbisect writes to it, one run at a time, and every change is atomic."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from bisect_nn.errors import InputError

MARKER = ".nnbisect"
_STAGING = ".nnbisect-staging"


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._created = not path.exists()
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not (path / MARKER).is_file() and any(path.iterdir()):
                raise InputError(
                    f"{path} is not empty and was not made by nnbisect. Choose another folder with -o."
                )
            self._lock = (path / MARKER).open("a")
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"{path} is not a folder. Choose another with -o.") from None
        except OSError as error:
            raise InputError(
                f"cannot write to {path}: {error.strerror}. Choose another folder with -o."
            ) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InputError(
                f"another nnbisect is using {path}. Wait for it, or choose another with -o."
            ) from None
        except OSError as error:
            self._lock.close()
            raise InputError(
                f"cannot lock {path}: {error.strerror}. Choose a local folder with -o."
            ) from None
        self.remove(_STAGING)

    def __enter__(self) -> "OutputFolder":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove(_STAGING)
        if self._created and os.listdir(self.path) == [MARKER]:
            shutil.rmtree(self.path)
        self._lock.close()

    @contextlib.contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Yields where to make the new file or folder. It takes the old one's place only once it is whole."""
        staging = self.path / _STAGING
        staging.mkdir(exist_ok=True)
        new, old, target = staging / f"new-{name}", staging / f"old-{name}", self.path / name
        try:
            yield new
            if target.is_dir() or (new.is_dir() and os.path.lexists(target)):
                target.rename(old)
            new.replace(target)
        finally:
            _remove(new)
            _remove(old)

    def write_text(self, name: str, text: str) -> Path:
        with self.replacing(name) as path:
            path.write_text(text, encoding="utf-8", errors="replace")
        return self.path / name

    def remove(self, name: str) -> None:
        _remove(self.path / name)


def refuse_to_overwrite(output: Path, given: Iterable[object]) -> None:
    """Raise if one of the paths among `given` lies in the output folder."""
    for path in given:
        if isinstance(path, str | os.PathLike) and Path(path).resolve().is_relative_to(output.resolve()):
            raise InputError(f"{path} is inside the output folder {output}. Choose another folder with -o.")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
