"""Real toolchains for the demo, the tests and the benchmark, each in a cached environment of its own.

python -m scripts.toolchains NAME...    installs them and prints their interpreters
"""

import sys
from pathlib import Path

from bisect_nn.environments import environment

# 1.22.0 has five known crashes and errors, but no wheel for Python 3.14. 1.25.1 has four of them.
PINNED_ORT = "1.22.0" if sys.version_info < (3, 14) else "1.25.1"

RECIPES: dict[str, list[list[str]]] = {
    "ort": [[f"onnxruntime=={PINNED_ORT}"]],
    "ort-1.18.1": [["onnxruntime==1.18.1", "numpy<2"]],
    "ort-1.20.1": [["onnxruntime==1.20.1"]],
    "ort-qnn": [["onnxruntime-qnn==2.7.0", "onnxruntime==1.32.0"]],
    "mnn": [["mnn==3.6.1", "numpy"]],
    # Without its dependencies, to leave out openvino-telemetry.
    "openvino": [["--no-deps", "openvino==2026.5.1"], ["numpy", "packaging"]],
    "pnnx": [["--no-deps", "pnnx==20261020"]],
}


def python_for(name: str) -> Path:
    return environment(*RECIPES[name])


def pnnx_program() -> Path:
    """The native converter inside the pnnx package, which runs without torch."""
    return next(python_for("pnnx").parent.parent.glob("lib/*/site-packages/pnnx/pnnx"))


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        print(python_for(wanted))
