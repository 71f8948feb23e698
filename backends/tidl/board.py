"""Running compiled artifacts on a TI board, over ssh."""

import glob
import json
import os
import re
import shutil
from typing import Any, Dict, Iterable, List, Optional

import ti_artifacts
import ti_session
from ti_releases import Release, Wheel, stated_release

from driverkit import Job, SetupError
from driverkit.device import Device
from driverkit.own_program import filled

RESULTS, OUTPUTS = "results", "results/outputs.npz"
# The script that an Edge AI image sources at login is read and not run, as it also sets up cameras and clocks.
DESCRIBE = """\
grep '^export EDGEAI_' "${EDGEAI_GST_APPS_PATH:-/opt/edgeai-gst-apps}/init_script.sh"; env | grep '^EDGEAI_'; \
ORT_DISABLE_TELEMETRY=1 python3 -c 'import numpy, onnxruntime as o; print("wheel", o.__version__, \
*o.get_available_providers())'"""
VARIABLES = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "ORT_DISABLE_TELEMETRY": "1"}


def connect(job: Job, wheel: Wheel, tools: Optional[Release]) -> Device:
    """Raises unless the board can run what these tools compile."""
    if not (job.device or "").startswith("ssh:"):
        raise SetupError("a TI board is reached with --device ssh:HOST.", usage=True)
    if job.options["tensor_bits"] == "32":
        raise SetupError("tensor_bits=32 runs only in host emulation: drop --device.", usage=True)
    stated = stated_release(job, "board_release")
    device = Device(job)
    description = device.ask(DESCRIBE)
    _require_same_release(tools, stated or _board_release(description))
    if not job.run_cmd:
        _require_same_wheel(wheel, description)
    return device


def infer(
    job: Job, device: Device, model: str, options: Dict[str, str], level: str, variables: Dict[str, str]
) -> Iterable[List[Any]]:
    """For each inference that gave a new result, the outputs in graph order, with None for any not numeric.

    The user's own program hands back nothing here: what it writes is compared as it is.
    """
    script = ti_session.__file__
    numbers = () if job.run_cmd else job.inferences()
    with device.session():
        # tempDir is the compiler's workspace, and is many times the size of the artifacts.
        device.push(list(filter(os.path.isfile, glob.glob(ti_artifacts.FOLDER + "/*"))), ti_artifacts.FOLDER)
        if job.run_cmd:
            places = {"model": model, "artifacts": ti_artifacts.FOLDER, "inputs": "inputs.npz"}
            argv = filled(job.run_cmd, dict(places, outputs=OUTPUTS, workdir="."))
            argv[0] = device.program(argv[0])
        else:
            argv = ["python3", os.path.basename(script), model, ti_artifacts.FOLDER, level]
            argv += [json.dumps(options), "inputs.npz", OUTPUTS, str(job.repeat)]
        files = [model, *glob.glob("model.onnx.data"), "inputs.npz", script]
        device.run(argv, files, RESULTS, dict(VARIABLES, **variables))
    if not job.run_cmd:
        paths = (ti_session.result_path(OUTPUTS, number) for number in numbers)
        return (_read_outputs(job, path) for path in paths if path == OUTPUTS or os.path.exists(path))
    if os.path.exists(OUTPUTS):
        shutil.move(OUTPUTS, "outputs.npz")
    return []


def _read_outputs(job: Job, path: str) -> List[Any]:
    import numpy as np

    with np.load(path, allow_pickle=False) as archive:
        return [archive.get("arr_{}".format(position)) for position in range(len(job.outputs))]


def _board_release(description: str) -> Optional[Release]:
    # The second variable picks the model zoo, and some images change it, so it only stands in for the first.
    for variable in ("EDGEAI_VERSION", "EDGEAI_SDK_VERSION"):
        found = re.search(r"^(?:export )?{}=[\"']?(\d+)[._](\d+)".format(variable), description, re.M)
        if found:
            return Release(int(found.group(1)), int(found.group(2)), variable)
    return None


def _require_same_release(tools: Optional[Release], board: Optional[Release]) -> None:
    if not (tools and board):
        unknown = "tools" if board else "board"
        print("[driver] the release of the {} is not known, so TIDL's own check decides".format(unknown))
    elif tools.number() != board.number():
        raise SetupError(
            "the board has SDK {1} (by {3}) and the tools are {0} (by {2}), so it cannot run their artifacts. "
            "Use tools {1}, or flash SDK {0}. If TI's update_target.sh has patched the board for these tools, "
            "add --option board_release={0}.".format(
                tools.number(), board.number(), tools.source, board.source
            )
        )


def _require_same_wheel(wheel: Wheel, description: str) -> None:
    """The artifacts list nodes by their position after onnxruntime's optimisation, which each release changes."""
    found = re.search(r"^wheel (\S+)(.*)", description, re.M)
    if not found or ti_session.RUNTIME not in found.group(2).split():
        said = description.strip().rpartition("\n")[2]
        raise SetupError(
            "python3 on the board has no onnxruntime with {} ({}). Use TI's Edge AI image, or name your own "
            "program with --run-cmd.".format(ti_session.RUNTIME, said)
        )
    if Wheel(found.group(1)).series != wheel.series:
        raise SetupError(
            "the board has onnxruntime-tidl {} and the host has {}, so its SDK does not match the tools. Use "
            "the release of edgeai-tidl-tools that TI lists for the board's SDK.".format(
                found.group(1), wheel.version
            )
        )
