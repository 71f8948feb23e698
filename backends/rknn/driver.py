"""Build a model with rknn-toolkit2, export it, and run it in the simulator."""

import ast
import inspect
import os
from typing import Any, Dict, Optional

from driverkit import Job, NullBuild, SetupError, Undecided, importing, main, pip_advice
from driverkit.own_program import run_own_program

EXPORTED = "model.rknn"
BUILD_KEYWORDS = ("rknn_batch_size", "auto_hybrid")


def locate(job: Job) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with importing("rknn", pip_advice("rknn-toolkit2", "Python 3.8 to 3.12")):
        from importlib.metadata import version

        from rknn.api import RKNN
    job.version("rknn-toolkit2 " + version("rknn-toolkit2"))
    # config() takes **kwargs, so it would let a typo through.
    parameters = inspect.signature(RKNN.config).parameters
    known = [name for name in parameters if name not in ("self", "kwargs")] + [
        *BUILD_KEYWORDS,
        "disable_rules",
    ]
    unknown = [key for key in job.options if key not in known]
    if unknown and len(parameters) > 3:
        raise SetupError(
            "unknown option {}. RKNN takes {}.".format(", ".join(unknown), ", ".join(known)), usage=True
        )
    return RKNN


def literal(text: str) -> Any:
    """`3`, `True` and `[[0, 0, 0]]` as Python values, anything else as text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def call(job: Job, rknn: Any, method: str, **keywords: Any) -> None:
    spelled = ", ".join("{}={!r}".format(key, value) for key, value in keywords.items())
    job.command(["rknn.{}({})".format(method, spelled)])
    job.script("status = rknn.{}({})".format(method, spelled))
    job.script("assert not status, 'rknn.{} returned %s' % status".format(method))
    status = getattr(rknn, method)(**keywords)
    if status:
        raise NullBuild("rknn.{} returned {}".format(method, status))


def run(job: Job, toolkit: Any) -> None:
    job.script("import numpy as np", "from rknn.api import RKNN", "", "rknn = RKNN(verbose=False)")
    rknn = toolkit(verbose=False)
    options = {key: literal(value) for key, value in job.options.items()}
    build = {key: options.pop(key) for key in BUILD_KEYWORDS if key in options}
    try:
        call(job, rknn, "config", **options)
    except (ValueError, TypeError, NullBuild) as error:
        raise SetupError("RKNN refused an option: {}".format(reason(error)), usage=True) from error
    job.stage("load")
    call(job, rknn, "load_onnx", model="model.onnx")
    job.stage("build")
    call(job, rknn, "build", do_quantization=job.settings["quantize"], dataset=write_dataset(job), **build)
    job.stage("export")
    call(job, rknn, "export_rknn", export_path=EXPORTED)
    if not os.path.isfile(EXPORTED):
        raise NullBuild("rknn.export_rknn wrote no model")
    if job.settings["quantize"]:
        job.share(EXPORTED, "the quantized model that the toolkit built")
    if job.compile_only:
        return
    job.stage("run")
    if job.run_cmd:
        run_own_program(job, EXPORTED)
        return
    if not job.inputs:
        raise Undecided("not exercised: the simulator cannot run a model with no input")
    call(job, rknn, "init_runtime")
    job.command(["rknn.inference(inputs, data_format='nchw')"])
    job.script(
        "inputs = list(np.load('inputs.npz').values())",
        inference="rknn.inference(inputs, data_format=['nchw'] * len(inputs))",
    )
    for _ in job.inferences():
        job.save_outputs(simulate(job, rknn))


def reason(error: Exception) -> str:
    """RKNN's messages embed a second traceback, which ends with the reason."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]


def write_dataset(job: Job) -> Optional[str]:
    """One line for each sample, with one .npy file in NCHW for each input."""
    import numpy as np

    if not job.settings["quantize"]:
        return None
    with open("dataset.txt", "w") as listing:
        for index, sample in enumerate(job.calibration()):
            paths = ["sample{}_{}.npy".format(index, position) for position in range(len(sample))]
            for path, value in zip(paths, sample.values()):
                np.save(path, value, allow_pickle=False)
                job.share(path)
            listing.write(" ".join(paths) + "\n")
    job.share("dataset.txt")
    return "dataset.txt"


def simulate(job: Job, rknn: Any) -> Dict[str, Any]:
    feeds = list(job.feeds().values())
    results = rknn.inference(feeds, data_format=["nchw"] * len(feeds))
    if not results:
        raise NullBuild("rknn.inference returned no result")
    if len(results) != len(job.outputs):
        # RKNN drops constant outputs, and the rest carry no names. The run is good, but cannot be compared.
        print("[driver] the simulator returned fewer outputs than the model has, so none is handed back")
        return {}
    return {tensor.name: value for tensor, value in zip(job.outputs, results)}


if __name__ == "__main__":
    main(locate, run)
