"""Read a model with OpenVINO, compile it for one device, and run it."""

import sys
from typing import Any, Dict

from driverkit import Job, NullBuild, SetupError, Undecided, importing, main, pip_advice

PRECISION = "INFERENCE_PRECISION_HINT"
PREAMBLE = (
    "import sys",
    "sys.modules['openvino_telemetry'] = None  # no telemetry",
    "import numpy as np",
    "import openvino",
    "",
    "core = openvino.Core()",
)


def locate(job: Job) -> Any:
    # Importing openvino sends an event through this package. Told that it is missing, OpenVINO uses a stub.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    with importing("openvino", pip_advice("openvino")):
        import openvino
    job.version("OpenVINO " + openvino.__version__)
    core, device = openvino.Core(), job.options["device"]
    if device.split(":")[0] in ("AUTO", "HETERO", "MULTI"):
        raise SetupError(
            "device {} can fall back to the CPU unnoticed. Name one device.".format(device), usage=True
        )
    # Listing the devices starts every plugin, which is slow, and the CPU is always there.
    if device != "CPU" and "NPU_PLATFORM" not in job.options:
        present = core.available_devices
        if not any(device in (name, name.split(".")[0]) for name in present):
            raise SetupError(
                "OpenVINO sees no device {}; it has {}. Install its driver, or pick one of these with "
                "--option device=NAME.".format(device, ", ".join(present))
            )
    return core


def properties(job: Job) -> Dict[str, str]:
    given = {key: value for key, value in job.options.items() if key != "device"}
    if job.options["device"] == "CPU":
        # Left alone, the CPU plugin picks bf16 or f16 on some processors, and results depend on the host.
        given.setdefault(PRECISION, "f32")
    return given


def run(job: Job, core: Any) -> None:
    job.stage("read")
    job.command(["core.read_model('model.onnx')"])
    job.script(*PREAMBLE, "model = core.read_model('model.onnx')")
    model = core.read_model("model.onnx")
    job.stage("compile")
    call = "core.compile_model(model, {!r}, {})".format(job.options["device"], properties(job))
    job.command([call])
    job.script("compiled = " + call)
    compiled = core.compile_model(model, job.options["device"], properties(job))
    if job.compile_only:
        return
    job.stage("run")
    job.command(["compiled(inputs)"])
    job.script("inputs = list(np.load('inputs.npz').values())", inference="compiled(inputs).to_tuple()")
    for _ in job.inferences():
        results = compiled(inputs_for(job, compiled))
        if len(compiled.outputs) != len(job.outputs):
            raise NullBuild("OpenVINO did not return every output of the model")
        job.save_outputs({tensor.name: results[port] for tensor, port in zip(job.outputs, compiled.outputs)})


def inputs_for(job: Job, compiled: Any) -> Any:
    """Feed inputs by position, since one loses its name when a no-op after it is removed.

    If any were dropped, use names.
    """
    feeds = job.feeds()
    if len(feeds) == len(compiled.inputs):
        return list(feeds.values())
    names = [next((name for name in port.get_names() if name in feeds), None) for port in compiled.inputs]
    if None in names:
        raise Undecided("OpenVINO dropped some inputs and renamed others, so they cannot be matched")
    return [feeds[name] for name in names if name is not None]


if __name__ == "__main__":
    main(locate, run)
