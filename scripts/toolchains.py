"""Real toolchains for the demo, the tests and the benchmark, each in a cached environment of its own.

python -m scripts.toolchains NAME...    installs them and prints their interpreters
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from bisect_nn.errors import ToolchainError
from bisect_nn.toolchain.environments import base_python, cache_root, environment
from scripts.real_models import cached_file

# 1.22.0 has five known crashes and errors, but no wheel for Python 3.14. 1.25.1 has four of them.
PINNED_ORT = "1.22.0" if sys.version_info < (3, 14) else "1.25.1"

RECIPES: dict[str, list[list[str]]] = {
    "ort": [[f"onnxruntime=={PINNED_ORT}"]],
    "ort-1.18.1": [["onnxruntime==1.18.1", "numpy<2"]],
    "ort-1.20.1": [["onnxruntime==1.20.1"]],
    "ort-qnn": [["onnxruntime-qnn==2.7.0", "onnxruntime==1.32.0", "onnx", "ml-dtypes!=0.7.0"]],
    "mnn": [["mnn==3.6.1", "numpy"]],
    # Without its dependencies, to leave out openvino-telemetry.
    "openvino": [["--no-deps", "openvino==2026.5.1"], ["numpy", "packaging"]],
    # rknn-toolkit2 asks for a CUDA build of torch, several GB that ONNX input never uses. pip finds the CPU
    # build once PIP_EXTRA_INDEX_URL names PyTorch's CPU index. Wheels exist up to Python 3.12.
    "rknn": [
        ["--no-deps", "rknn-toolkit2==2.5.0"],
        ["--no-deps", "torch==2.13.0+cpu"],
        [
            "--no-warn-conflicts",
            *("numpy==1.26.4", "onnx==1.17.0", "protobuf==4.25.4", "onnxruntime", "scipy", "psutil"),
            *("ruamel.yaml", "tqdm", "fast-histogram", "opencv-python-headless<4.12", "setuptools<80"),
            *("filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions"),
        ],
    ],
    # For exporting the accuracy benchmark's models. torch is the CPU build, as for rknn.
    "pytorch": [
        [
            "torch==2.13.0+cpu",
            "transformers==5.27.1",
            "onnxscript==0.7.2",
            "onnx==1.24.0",
            "scikit-image==0.26.0",
        ]
    ],
    "pnnx": [["--no-deps", "pnnx==20261020"]],
}

# The toolchains of the field benchmark, each with the Python that it was seen to fail under.
FIELD: dict[str, tuple[str, list[str]]] = {
    "opencv-4.6": ("3.11", ["opencv-python-headless==4.6.0.66", "numpy<2"]),
    "opencv-4.14": ("3.11", ["opencv-python-headless==4.14.0.94"]),
    "tract-0.19": ("3.11", ["tract==0.19.2", "numpy<2"]),
    "tract-0.23": ("3.11", ["tract==0.23.9", "onnx==1.24.0"]),
    "ort-1.15.0": ("3.11", ["onnxruntime==1.15.0", "onnx==1.14.0", "sympy", "numpy<2"]),
    "ort-1.17.1": ("3.11", ["onnxruntime==1.17.1", "numpy<2"]),
    "ort-1.23.2": ("3.11", ["onnxruntime==1.23.2"]),
    "mnn-3.0.0": ("3.11", ["mnn==3.0.0", "onnx==1.17.0", "numpy<2"]),
    "onnxsim": ("3.11", ["onnxsim==0.4.36", "onnx==1.17.0", "onnxruntime==1.20.1", "numpy<2"]),
    "onnxsim-baseline": ("3.11", ["onnxsim==0.8.1", "onnx==1.24.0", "onnxruntime==1.32.0"]),
    "onnxscript": ("3.11", ["onnxscript==0.6.2", "onnx==1.20.1", "onnx-ir==0.2.0"]),
    "onnxslim": ("3.11", ["onnxslim==0.1.98", "onnx==1.24.0", "onnxruntime==1.32.0"]),
    "tvm": ("3.11", ["apache-tvm==0.27.0.post1", "apache-tvm-ffi==0.1.16", "onnx==1.24.0"]),
    "iree": ("3.11", ["iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0", "onnx==1.24.0"]),
    "nncase": ("3.11", ["nncase==2.11.0", "nncase-kpu==2.11.0", "onnx==1.24.0"]),
    "onnx2tf": (
        "3.12",
        ["onnx2tf==2.6.9", "ai-edge-litert==2.1.2", "onnxsim==0.6.5", "onnx==1.20.1", "ethos-u-vela==5.2.0"],
    ),
}


def python_for(name: str) -> Path:
    if name in RECIPES:
        return environment(*RECIPES[name])
    version, requirements = FIELD[name]
    # Start-up is most of a run on a small model, and compiled bytecode halves it.
    return environment(["--compile", *requirements], base=base_python(version))


def dotnet_root() -> Path:
    """The .NET 7 runtime that nncase runs on: the one that DOTNET_ROOT names, else conda-forge's."""
    if own := os.environ.get("DOTNET_ROOT"):
        return Path(own)
    prefix = cache_root() / "envs" / "dotnet-7"

    def install(stamp: Path) -> None:
        if not shutil.which("micromamba"):
            raise ToolchainError("nncase needs .NET 7. Set DOTNET_ROOT, or put micromamba on PATH.")
        shutil.rmtree(prefix, ignore_errors=True)
        source = ["--override-channels", "--channel", "conda-forge", "dotnet-runtime=7"]
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *source], check=True)
        stamp.touch()

    cached_file(prefix.with_name("dotnet-7.installed"), install)
    return prefix / "lib" / "dotnet"


def pnnx_program() -> Path:
    """The native converter inside the pnnx package, which runs without torch."""
    return next(python_for("pnnx").parent.parent.glob("lib/*/site-packages/pnnx/pnnx"))


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        print(python_for(wanted))
