"""Compile a model with nncase for Canaan's K230, and run it in the simulator."""

import glob
import importlib.util
import os

from driverkit import Job, SetupError, Steps, installed, main

DOTNET_HOMES = ("/usr/share/dotnet", "/usr/lib/dotnet", "/usr/local/share/dotnet")
NO_DOTNET = (
    "nncase needs the .NET 7 runtime. Install it, for one with `micromamba create -p DIR -c conda-forge "
    "dotnet-runtime=7`, and set DOTNET_ROOT to its folder, there DIR/lib/dotnet."
)
PTQ_OPTIONS = ("calibrate_method", "quant_type", "w_quant_type")


def locate(job: Job) -> None:
    # Without the runtime, the import only says that it finds no hostfxr.
    homes = [os.environ["DOTNET_ROOT"]] if os.environ.get("DOTNET_ROOT") else DOTNET_HOMES
    has_dotnet = any(glob.glob(glob.escape(home) + "/shared/Microsoft.NETCore.App/7.*") for home in homes)
    if importlib.util.find_spec("nncase") and not has_dotnet:
        raise SetupError(NO_DOTNET)
    job.version(installed("nncase nncase-kpu", "nncase", "nncase_kpu"))


def run(job: Job, _: None) -> None:
    steps = Steps(
        job,
        "import os",
        "import nncase",
        "os.environ['PATH'] += os.pathsep + os.path.dirname(nncase.__path__[0])  # The simulator is there.",
    )
    steps.stage(
        "import",
        "options = nncase.CompileOptions()",
        "options.target = {!r}".format(job.options["target"]),
        "compiler = nncase.Compiler(options)",
        "compiler.import_onnx(open('model.onnx', 'rb').read(), nncase.ImportOptions())",
    )
    steps.read_inputs()
    if job.settings["quantize"]:
        steps.stage(
            "quantize",
            "samples, ptq = [np.load(file) for file in {}], nncase.PTQTensorOptions()".format(
                job.calibration_files()
            ),
            "ptq.samples_count = len(samples)",
            *("ptq.{} = {!r}".format(key, job.options[key]) for key in PTQ_OPTIONS),
            "ptq.set_tensor_data([[one[name] for one in samples] for name in names])",
            "compiler.use_ptq(ptq)",
        )
    steps.stage("compile", "compiler.compile()")
    steps.run("kmodel = compiler.gencode_tobytes()")
    steps.require("kmodel", "nncase made no kmodel")
    if (
        job.settings["quantize"]
        and job.options["target"] == "k230"
        and b"k230".ljust(16, b"\0") not in steps["kmodel"]
    ):
        job.offloaded(0, job.node_count)  # A kmodel has a module of that kind if it uses the KPU.
    if job.compile_only:
        return
    steps.stage("run", "simulator = nncase.Simulator()", "simulator.load_model(kmodel)")
    steps.run(
        "def infer():",
        "    for at, array in enumerate(inputs):",
        "        simulator.set_input_tensor(at, nncase.RuntimeTensor.from_numpy(array))",
        "    simulator.run()",
        "    return [simulator.get_output_tensor(at).to_numpy() for at in range(simulator.outputs_size)]",
    )
    steps.infer("infer()")


if __name__ == "__main__":
    main(locate, run)
