"""python3 scripts/demo.py    sets everything up, and reduces a real onnxruntime segfault"""

import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts.bootstrap import PYTHON, ROOT, VENV, call, install


def main() -> int:
    install()
    print("Installing the onnxruntime release that crashes, in an environment of its own", flush=True)
    found = subprocess.run(
        [PYTHON, "-m", "scripts.toolchains", "ort"], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )
    if found.returncode:
        return found.returncode
    arguments = ["sample_models/demo.onnx", "--python", found.stdout.strip(), "-o", "demo-out", *sys.argv[1:]]
    print("$ nnbisect", *arguments, flush=True)
    return call(VENV / "bin" / "nnbisect", *arguments)


if __name__ == "__main__":
    sys.exit(main())
