"""Cached virtual environments, one for each set of requirements, and the pip that fills them."""

import fcntl
import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bisect_nn.errors import ToolchainError

NUMPY_1 = "numpy<2"
"""An old release cannot have pinned this itself: an extension built for numpy 1 does not load beside numpy 2."""
# An older pip does not know the tags of most wheels. This is the last one that runs on Python 3.6.
_OLDEST_PIP = "21.3.1"
# Debian and Ubuntu ship ensurepip apart from Python.
_ABOUT = """
import sys
print("%d.%d.%d" % sys.version_info[:3])
try:
    import ensurepip
    print(ensurepip.version())
except ImportError:
    print(0)
"""


def cache_root() -> Path:
    if explicit := os.environ.get("NNBISECT_CACHE"):
        return Path(explicit).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnbisect"


def environment(
    *steps: Sequence[str], base: str = sys.executable, notify: Callable[[str], None] = lambda _: None
) -> Path:
    """The interpreter of an environment made from `base` by one `pip install` for each step."""

    def make(folder: Path) -> None:
        notify(f"installing {' '.join(word for step in steps for word in step)} with pip, into {folder}")
        _call([base, "-m", "venv", "--without-pip", str(folder)])
        # This is where `pip config --site` keeps the index of the environment that `base` is in.
        if (settings := Path(base).absolute().parent.parent / "pip.conf").is_file():
            (folder / "pip.conf").symlink_to(settings)
        # Compiling packages that are never imported, such as sympy, is most of an install.
        install = [str(folder / "bin" / "python"), "-m", "pip", "install", "--quiet", "--no-compile"]
        for step in steps:
            _call([*install, *step], pip_environment(base))

    label = re.sub(r"[^\w.]+", "-", next(word for word in steps[0] if not word.startswith("-")))
    recipe = [os.path.realpath(base), [list(step) for step in steps]]
    return _cached(f"envs/{label[:60]}", recipe, "bin/python", make) / "bin" / "python"


def base_python(version: str) -> str:
    """An interpreter of this `major.minor` version: ours, else one on PATH, else one of pyenv's."""
    if version == "{}.{}".format(*sys.version_info):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for found in (shutil.which(f"python{version}"), *sorted(pyenv.glob(f"versions/{version}.*/bin/python"))):
        # pyenv has a shim on PATH even for a version that is not selected, and that shim fails.
        if found and subprocess.run([found, "-c", ""], capture_output=True).returncode == 0:
            return str(found)
    raise ToolchainError(f"this toolchain needs Python {version}. Put python{version} on PATH.")


def pip_environment(base: str) -> dict[str, str]:
    """The variables under which `-m pip` works for `base`, and for any environment made from it.

    The pip is nnbisect's own or the one that `base` brings, whichever is the newer of those that support it.
    It is lent by way of PYTHONPATH, which every release of pip allows.
    """
    own = next(iter(importlib.metadata.distributions(name="pip")), None)

    def make(folder: Path) -> None:
        if not (about := re.search(r"^([\d.]+)\n(\d\S*)$", _call([base, "-I", "-c", _ABOUT]), re.MULTILINE)):
            raise ToolchainError(f"{base} is not a Python interpreter.")
        python, brought = about.groups()
        if (
            own
            and python in SpecifierSet(own.metadata["Requires-Python"])
            and Version(own.version) >= Version(brought)
        ):
            package = Path(str(own.locate_file("pip"))).absolute()
        elif brought == "0":
            raise ToolchainError(
                f"there is no pip for {base}, and it has no ensurepip. On Debian and Ubuntu, install "
                f"python{python.rpartition('.')[0]}-venv."
            )
        else:
            _call([base, "-m", "venv", str(folder / "venv")])
            if Version(brought) < Version(_OLDEST_PIP):
                _call([str(folder / "venv/bin/python"), "-I", "-m", "pip", "install", f"pip=={_OLDEST_PIP}"])
            package = next(folder.glob("venv/lib/*/site-packages/pip"))
        # pip is linked alone into a folder, since it would take any neighbour for a package that is already
        # installed.
        (folder / "pip").symlink_to(package)

    recipe = [os.path.realpath(base), own and [own.version, str(own.locate_file("pip"))]]
    return {**os.environ, "PYTHONPATH": str(_cached("installers/pip", recipe, "pip", make))}


def _cached(name: str, recipe: object, product: str, make: Callable[[Path], None]) -> Path:
    """The folder for this recipe. It is made anew unless it was finished and still has its `product`."""
    text = json.dumps(recipe)
    folder = cache_root() / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    done = folder / "recipe.json"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and (folder / product).exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                make(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            done.write_text(text)
    return folder


def _call(argv: list[str], env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise ToolchainError(f"cannot start {argv[0]}: {error.strerror}") from None
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()
        # An old pip ends by advertising a newer one.
        last = ([line for line in lines if line.startswith("ERROR")] or lines)[-1:]
        raise ToolchainError(f"could not install the environment: {' '.join(last)[:400]}")
    return done.stdout
