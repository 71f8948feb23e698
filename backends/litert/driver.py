"""Convert a model with onnx2tf and run it on LiteRT, with Arm's Vela in between for Ethos-U."""

from typing import List, Tuple

import vela
from layouts import channels_last

from driverkit import OWN_PROGRAMS, Job, Steps, Undecided, installed, main
from driverkit.renaming import read_model, write_renamed

RENAMED = "renamed.onnx"
INFERENCE = (
    "def infer():",
    "    for port, array in zip(lite.get_input_details(), inputs):",
    "        scale, zero = port['quantization']",
    "        if scale and array.dtype.kind == 'f':",
    "            limits = np.iinfo(port['dtype'])",
    "            array = np.clip(np.round(array / scale) + zero, limits.min, limits.max)",
    "        lite.set_tensor(port['index'], array.astype(port['dtype']).reshape(port['shape']))",
    "    lite.invoke()",
    "    results = [(lite.get_tensor(port['index']), *port['quantization']) for port in lite.get_output_details()]",
    "    return [(one.astype('float32') - zero) * scale if scale else one for one, scale, zero in results]",
)


def locate(job: Job) -> None:
    version = installed(
        "onnx2tf", "onnx2tf", "onnx2tf.onnx2tf", "ai_edge_litert.interpreter", note="Python 3.12"
    )
    job.version(
        installed("ethos-u-vela", "ethosu.vela") + " with " + version if job.settings["vela"] else version
    )


def run(job: Job, _: None) -> None:
    steps = Steps(
        job, *OWN_PROGRAMS, "import onnx, onnx2tf", "from ai_edge_litert.interpreter import Interpreter"
    )
    converted = convert(job, steps)
    if job.settings["vela"]:
        vela.compile_for_npu(job, steps, converted)
    if job.compile_only:
        return
    steps.stage("run", "lite = Interpreter({!r}, num_threads=1)".format(converted))
    steps.run("lite.allocate_tensors()", *INFERENCE)
    if len(steps["lite"].get_input_details()) != len(job.inputs):
        raise Undecided("onnx2tf changed the number of inputs, so they cannot be matched")
    moved = (
        channels_last(job, steps.value("infer()"))
        if any(len(one.shape or ()) > 2 for one in job.outputs)
        else []
    )
    steps.infer(
        "[np.moveaxis(one, -1, 1) if at in {} else one for at, one in enumerate(infer())]".format(moved)
    )


def convert(job: Job, steps: Steps) -> str:
    job.stage("convert")
    steps.read_inputs()
    source, ports = with_plain_inputs(job)
    keywords = "verbosity='warn', keep_shape_absolutely_input_names={}".format(ports)
    keywords += ", not_use_onnxsim=True" if job.options["onnxsim"] == "off" else ""
    if job.settings["quantize"]:
        steps.run(
            "samples = [np.load(file) for file in {}]".format(job.calibration_files()),
            "for at, name in enumerate(names):",
            "    np.save(f'sample{at}.npy', np.concatenate([np.atleast_1d(one[name]) for one in samples]))",
            "calibration = {}".format(
                [[port, "sample{}.npy".format(at), 0.0, 1.0] for at, port in enumerate(ports)]
            ),
        )
        keywords += ", output_integer_quantized_tflite=True, custom_input_op_name_np_data_path=calibration"
    steps.stage(
        "convert",
        "onnx.save(onnx.load({!r}), 'net.onnx')  # onnx2tf writes over its input.".format(source),
        "onnx2tf.convert('net.onnx', output_folder_path='lite', {})".format(keywords),
    )
    product = "lite/net_{}.tflite".format("full_integer_quant" if job.settings["quantize"] else "float32")
    steps.require("os.path.exists({!r})".format(product), "onnx2tf wrote no model")
    return product


def with_plain_inputs(job: Job) -> Tuple[str, List[str]]:
    """The model and its inputs' names. onnx2tf respells some names, and then ignores the options that give them."""
    names = [tensor.name for tensor in job.inputs]
    odd = [name for name in names if ":" in name or name.startswith("/")]
    if not odd:
        return "model.onnx", names
    renamed = write_renamed(read_model(job.model), odd, RENAMED)
    job.share(RENAMED)
    return RENAMED, [renamed.get(name, name) for name in names]


if __name__ == "__main__":
    main(locate, run)
