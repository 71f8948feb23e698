"""Convert a model to MNN, and run it on MNN's CPU backend."""

import json
import os
import sys
from typing import Any, Dict, List, NamedTuple

from driverkit import Job, NullBuild, Undecided, importing, main, pip_advice
from driverkit.own_program import run_own_program

CONVERTED, QUANTIZED = "model.mnn", "quantized.mnn"
PREAMBLE = (
    "import os, sys",
    "sys.modules['MNN.tools'] = None  # It uploads its arguments. _tools is the native code behind it.",
    "import numpy as np",
    "import _tools, MNN",
    "",
)
INFERENCE = (
    "def variable(array):",
    "    narrow = array.dtype.name in ('int8', 'uint8')",
    "    kind = array.dtype.name if narrow else 'float' if array.dtype.kind == 'f' else 'int'",
    "    array = array.astype(kind if narrow else kind + '32', order='C')",
    "    return MNN.expr.const(array, list(array.shape), MNN.expr.NCHW, getattr(MNN.expr, kind))",
    "def infer():",
    "    results = module.forward([variable(array) for array in np.load('inputs.npz').values()])",
    '    assert results, "MNN\'s forward returned no result"',
    "    results = [MNN.expr.convert(result, MNN.expr.NCHW) for result in results]",
    "    return [np.array(result.read()) for result in results]",
)


class Mnn(NamedTuple):
    runtime: Any
    tools: Any


def locate(job: Job) -> Mnn:
    # MNN.tools and the mnnconvert command install a logging client and upload their arguments. _tools is the
    # native code that they wrap, and the guard keeps anything else from importing them.
    sys.modules["MNN.tools"] = None  # type: ignore[assignment]
    with importing("MNN", pip_advice("mnn numpy")):
        import _tools
        import MNN
    job.version("MNN " + MNN.version())
    return Mnn(MNN, _tools)


def run(job: Job, mnn: Mnn) -> None:
    job.stage("convert")
    argv = ["mnnconvert", "-f", "ONNX", "--modelFile", "model.onnx", "--MNNModel", CONVERTED]
    argv += ["--bizCode", "nnbisect", "--convertMatmulToConv", job.options["convertMatmulToConv"]]
    argv += job.options.get("converter_args", [])
    job.script(*PREAMBLE)
    make(job, mnn, argv, CONVERTED, "converter")
    model = quantize(job, mnn) if job.settings["quantize"] else CONVERTED
    if job.compile_only:
        return
    job.stage("run")
    if job.run_cmd:
        run_own_program(job, model)
        return
    job.command(["MNN.nn.load_module_from_file({!r}, inputs, outputs).forward(inputs)".format(model)])
    inputs, outputs = ([tensor.name for tensor in tensors] for tensors in (job.inputs, job.outputs))
    job.script(
        "module = MNN.nn.load_module_from_file({!r}, {}, {})".format(model, inputs, outputs),
        *INFERENCE,
        inference="infer()",
    )
    module = mnn.runtime.nn.load_module_from_file(model, inputs, outputs)
    for _ in job.inferences():
        job.save_outputs(infer(job, mnn.runtime.expr, module))


def make(job: Job, mnn: Mnn, argv: List[str], product: str, tool: str) -> None:
    """Call the converter or the quantizer. Both return normally when they fail."""
    missing = "MNN's {} wrote no model".format(tool)
    job.command(argv)
    job.script(
        "_tools.{}({})".format(argv[0], argv), "assert os.path.exists({!r}), {!r}".format(product, missing)
    )
    getattr(mnn.tools, argv[0])(argv)
    if not os.path.isfile(product) or not os.path.getsize(product):
        raise NullBuild(missing)


def quantize(job: Job, mnn: Mnn) -> str:
    job.stage("quantize")
    samples = job.calibration()
    if not job.inputs:
        raise Undecided("not exercised: the model has no input to calibrate with")
    for index, sample in enumerate(samples):
        write_sample(job, os.path.abspath("calibration/input_{}".format(index)), sample)
    config = {
        "input_type": "sequence",
        "path": "calibration",
        "used_sample_num": len(samples),
        "feature_quantize_method": job.options["feature_quantize_method"],
        "weight_quantize_method": job.options["weight_quantize_method"],
    }
    with open("quantize.json", "w", encoding="utf-8") as file:
        json.dump(config, file)
    job.share("calibration")
    job.share("quantize.json")
    make(job, mnn, ["mnnquant", CONVERTED, QUANTIZED, "quantize.json"], QUANTIZED, "quantizer")
    job.share(QUANTIZED, "the quantized model that the runtime saw")
    return QUANTIZED


def write_sample(job: Job, folder: str, sample: Dict[str, Any]) -> None:
    """The quantizer reads each input from a text file named after it."""
    for name, value in sample.items():
        if ".." in name.split("/") or len(name.encode()) > 250:
            raise Undecided(
                "MNN's quantizer uses input names as file names, and {!r} is not one".format(name)
            )
        path = "{}/{}.txt".format(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        value.astype("float32").tofile(path, sep="\n")
    description = {
        "inputs": [{"name": name, "shape": list(value.shape)} for name, value in sample.items()],
        "outputs": [tensor.name for tensor in job.outputs],
    }
    with open(os.path.join(folder, "input.json"), "w", encoding="utf-8") as file:
        json.dump(description, file)


def infer(job: Job, expr: Any, module: Any) -> Dict[str, Any]:
    import numpy as np

    results = module.forward([as_variable(expr, value) for value in job.feeds().values()])
    if len(results) != len(job.outputs):
        raise NullBuild("MNN's forward returned no result")
    outputs = {}
    for tensor, result in zip(job.outputs, results):
        # `plain` owns the memory that read() points into.
        plain = expr.convert(result, expr.NCHW)
        value = np.array(plain.read())
        # MNN computes in 32 bits, and holds a scalar as one element.
        if tensor.dtype in np.sctypeDict:
            value = value.astype(tensor.dtype)
        outputs[tensor.name] = value.reshape(()) if tensor.shape == [] and value.size == 1 else value
    return outputs


def as_variable(expr: Any, value: Any) -> Any:
    if not hasattr(value, "dtype") or value.dtype.kind not in "biuf":
        raise Undecided("not exercised: MNN takes only tensors of numbers as inputs")
    if value.dtype.name in ("uint8", "int8"):
        dtype, kind = value.dtype.name, getattr(expr, value.dtype.name)
    else:
        dtype, kind = ("float32", expr.float) if value.dtype.kind == "f" else ("int32", expr.int)
    return expr.const(value.astype(dtype, order="C"), list(value.shape), expr.NCHW, kind)


if __name__ == "__main__":
    main(locate, run)
