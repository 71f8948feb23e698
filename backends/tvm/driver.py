"""Import a model into TVM's Relax, compile it with LLVM, and run it."""

from driverkit import Job, Steps, installed, main


def locate(job: Job) -> None:
    job.version(installed("apache-tvm onnx", "tvm", "tvm.relax.frontend.onnx", note="Python 3.10 or later"))


def run(job: Job, _: None) -> None:
    steps = Steps(
        job, "import onnx, tvm", "from tvm import relax", "from tvm.relax.frontend.onnx import from_onnx"
    )
    shapes = (
        {tensor.name: tensor.shape for tensor in job.inputs}
        if job.options["input_shapes"] == "real"
        else None
    )
    steps.stage("import", "module = from_onnx(onnx.load('model.onnx'), {})".format(shapes))
    steps.stage(
        "compile",
        "module = relax.transform.DecomposeOpsForInference()(module)",
        *["module = relax.get_pipeline('zero')(module)"] * (job.options["pipeline"] == "zero"),
        "program = tvm.compile(module, target={!r})".format(job.options["target"]),
    )
    if job.compile_only:
        return
    steps.stage("run", "entry = relax.VirtualMachine(program, tvm.cpu())['main']")
    steps.read_inputs()
    results = "entry(*map(tvm.runtime.tensor, inputs))"
    # One output comes bare, and a shape comes as a tuple of numbers.
    each = "[one.numpy() if hasattr(one, 'numpy') else np.array(one) for one in {}]"
    steps.infer(each.format(results if len(job.outputs) > 1 else "[{}]".format(results)))


if __name__ == "__main__":
    main(locate, run)
