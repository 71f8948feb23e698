"""Cached virtual environments, one for each set of requirements."""

import fcntl
import hashlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bisect_nn.errors import ToolchainError


def cache_root() -> Path:
    if explicit := os.environ.get("NNBISECT_CACHE"):
        return Path(explicit).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnbisect"


def environment(*steps: Sequence[str], base: str = sys.executable) -> Path:
    """The interpreter of an environment made from `base` by one `pip install` for each step."""
    recipe = json.dumps([os.path.realpath(base), [list(step) for step in steps]])
    label = re.sub(r"[^\w.]+", "-", next(word for word in steps[0] if not word.startswith("-")))
    folder = cache_root() / "envs" / f"{label[:60]}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"
    python, done = folder / "bin" / "python", folder / "recipe.json"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and python.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            try:
                _call([base, "-m", "venv", "--without-pip", str(folder)])
                for step in steps:
                    _call([*_installer(python), *step])
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            done.write_text(recipe)
    return python


def _installer(python: Path) -> list[str]:
    # Today's pip and uv cannot serve the old Pythons that some vendors require, so those use their own pip.
    old = any(python.parent.parent.glob("lib/python3.[0-7]"))
    if not old and importlib.util.find_spec("pip"):
        # Compiling packages that are never imported, such as sympy, is most of an install.
        return [sys.executable, "-m", "pip", "--python", str(python), "install", "--quiet", "--no-compile"]
    if not old and (uv := shutil.which("uv")):
        return [uv, "pip", "install", "--quiet", "--python", str(python)]
    _call([str(python), "-m", "ensurepip"])
    return [str(python), "-m", "pip", "install", "--quiet"]


def _call(argv: list[str]) -> None:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last = (done.stderr or done.stdout).strip().splitlines()[-1:]
        raise ToolchainError(f"could not install the environment: {' '.join(last)[:400]}")
