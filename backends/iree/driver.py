"""Import a model into IREE, compile it for this CPU, and run it."""

from typing import Any

from driverkit import OWN_PROGRAMS, Job, Steps, Tensor, installed, main

PACKAGES = "iree-base-compiler iree-base-runtime onnx"
IMPORTER = "iree.compiler.tools.import_onnx.__main__"
TARGET = ["hal-target-device=local", "hal-local-target-device-backends=llvm-cpu", "llvmcpu-target-cpu=host"]


def locate(job: Job) -> None:
    job.version(installed(PACKAGES, IMPORTER, "iree.runtime", note="Python 3.10 or later"))


def run(job: Job, _: None) -> None:
    steps = Steps(job, *OWN_PROGRAMS, "import iree.runtime", "import {} as importer".format(IMPORTER))
    opset = ["--opset-version", job.options["opset_version"]] if "opset_version" in job.options else []
    steps.stage(
        "import",
        "importer.main(importer.parse_arguments({}))".format(["model.onnx", "-o", "net.mlir", *opset]),
    )
    flags = ["--iree-" + flag for flag in (*TARGET, "opt-level=" + job.options["opt_level"])]
    steps.tool(
        "compile",
        ["iree-compile", "net.mlir", "-o", "net.vmfb", *flags, *job.options.get("compile_args", [])],
    )
    steps.require("os.path.exists('net.vmfb')", "iree-compile wrote no module")
    if job.compile_only:
        return
    steps.stage("run", "module = iree.runtime.load_vm_flatbuffer_file('net.vmfb', driver='local-sync')")
    steps.run(
        "entry = next(name for name in module.vm_module.function_names if name[:2] != '__' and '$async' not in name)"
    )
    steps.read_inputs()
    results = "module[entry](*inputs)" if len(job.outputs) > 1 else "[module[entry](*inputs)]"
    steps.infer("[np.array(one.to_host()) for one in {}]".format(results), with_its_sign)


def with_its_sign(tensor: Tensor, value: Any) -> Any:
    """IREE's integers have no sign, and come back as signed ones."""
    return value.view(tensor.dtype) if tensor.dtype == "u" + value.dtype.name else value


if __name__ == "__main__":
    main(locate, run)
