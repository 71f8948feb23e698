"""Get from a bare Python into the project's own environment, `.venv`. Uses only the standard library."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def install(extras: str = "") -> None:
    """Create `.venv` and install this checkout in it, unless that has been done for this pyproject.toml."""
    if sys.version_info < (3, 10) or sys.platform != "linux":
        sys.exit("nnbisect needs Python 3.10 or later, on Linux or WSL.")
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{extras or 'base'}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing nnbisect in {VENV}", flush=True)
    if not (VENV / "bin" / "pip").exists() and call(sys.executable, "-m", "venv", VENV):
        sys.exit("Could not create a virtual environment. On Debian and Ubuntu, install python3-venv.")
    if call(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]" if extras else "."):
        sys.exit("Could not install nnbisect: see pip's message above.")
    stamp.write_text(wanted)


def call(*argv: "str | Path", **variables: str) -> int:
    # The tests start thousands of interpreters, and each would compile the package anew.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.call([str(word) for word in argv], cwd=ROOT, env={**env, **variables})
