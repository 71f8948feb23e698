"""A strict stand-in for TI's edgeai-tidl-tools: onnxruntime-tidl, TVM and DLR, and the tools folder.

    sdk = lay_out(tmp_path, "9.2")
    subprocess.run(["nnbisect", model, "--backend", "tidl", "--python", sdk.python], env=os.environ | sdk.env)

It follows TI's documented interface and log lines. Its faults are our own models of forum reports, found by
structure and never by name; none is a claim about TI's code. Host emulation computes in float.
"""

import json
import os
import shutil
import site
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bisect_nn.environments import environment

HERE = Path(__file__).parent

FAULTS = {
    "shared_output": "forum case 2: SIGSEGV in the parser on a Conv that reads a node-made graph output",
    "memory": "forum case 4: the network compiler aborts when a subgraph's live inner tensors exceed 2 MiB",
    "dense": "forum case 5: SIGSEGV in the first run on an offloaded Gemm with transB=1 and 6 outputs",
    "provider_fails": "the provider does not start, and onnxruntime falls back to the CPU",
    "run_fails": "run() raises in the provider, and onnxruntime retries on the CPU unless told not to",
    "calibrator_dies": "the calibration child dies of SIGSEGV",
    "silent_compiler": "the network compiler exits 0 with no result and no message",
    "no_artifacts": "nothing is copied up from tempDir",
    "runtime_error": "emulation logs a VX_ZONE_ERROR and returns zeros",
    "emulator_crash": "emulation dies of SIGSEGV",
    "exit_crash": "the interpreter aborts in an exit handler after a good compile",
    "buffers": "the importer keeps a buffer file in shared memory, which a crash leaves behind",
    "import_fails": "TVM's enable() returns status -1",
}
RELEASES = {
    "8.6": {"ort": "1.7.0", "opset": 13, "ir": 7, "tvm": "0.9.dev0", "faults": ["shared_output", "memory"]},
    "9.2": {"ort": "1.14.0", "opset": 18, "ir": 8, "tvm": "0.12.0", "faults": ["dense", "memory"]},
    "11.0": {"ort": "1.15.0", "opset": 19, "ir": 9, "tvm": "0.12.0", "faults": ["memory"]},
    "11.2": {"ort": "1.23.0", "opset": 23, "ir": 11, "tvm": "0.18.0", "faults": ["memory"]},
}
MEMORY_LIMIT = 2 * 1024 * 1024


@dataclass(frozen=True)
class Sdk:
    python: Path
    env: dict[str, str]
    tools: Path
    journal: Path
    """One JSON object a line for each session, run and compile that the stand-in served."""

    def calls(self, kind):
        lines = self.journal.read_text().splitlines() if self.journal.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["call"] == kind]


def lay_out(folder, release="9.2", faults=None):
    """Install one release under `folder`, with these FAULTS in place of its own. It serves both backends.

    8.6 runs on Python 3.6 where the machine has it; the first use then installs onnx and onnxruntime for it.
    """
    settings = dict(RELEASES[release], release=release, memory_limit=MEMORY_LIMIT)
    if faults is not None:
        assert set(faults) <= set(FAULTS), faults
        settings["faults"] = list(faults)
    root = Path(folder) / f"tidl-{release}"
    base, libraries = (release == "8.6" and _python36()) or (sys.executable, site.getsitepackages())
    subprocess.run([base, "-m", "venv", "--without-pip", root / "env"], check=True)
    packages = next(root.glob("env/lib/python*/site-packages"))
    shutil.copytree(HERE / "site", packages, dirs_exist_ok=True)
    (packages / "libraries.pth").write_text("\n".join(map(str, libraries)))
    for absent in ["dlr", "tvm/relay"] if release == "11.2" else ["tvm/contrib"]:
        shutil.rmtree(packages / absent)

    tools = root / "tidl_tools"
    shutil.copytree(HERE / "tools", tools)
    for name in ("device_config.cfg", "tidl_model_import_onnx.so", "libtidl_onnxrt_EP.so"):
        (tools / name).write_text("stand-in\n")
    if compiler := shutil.which("cc"):
        subprocess.run(
            [compiler, "-shared", "-fPIC", "-o", "libvx_tidl_rt.so", "crashes.c"], cwd=tools, check=True
        )
    journal = root / "journal.jsonl"
    (packages / "ti_standin/settings.json").write_text(json.dumps(dict(settings, journal=str(journal))))
    return Sdk(root / "env/bin/python", {"TIDL_TOOLS_PATH": str(tools), "SOC": "am68pa"}, tools, journal)


def find_python36():
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for path in [*sorted(root.glob("versions/3.6.*/bin/python")), shutil.which("python3.6")]:
        # A pyenv shim exists even for a version that is not selected, and some distributions omit ensurepip.
        if path and subprocess.run([path, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return str(path)
    return None


@cache
def _python36():
    if not (base := find_python36()):
        return None
    python = environment(["pip==21.3.1"], ["onnx==1.9.0", "onnxruntime==1.7.0", "protobuf<3.20"], base=base)
    return base, list(python.parent.parent.glob("lib/python*/site-packages"))
