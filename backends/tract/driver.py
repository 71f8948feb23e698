"""Load a model in tract, analyse and optimise it, and run it."""

from driverkit import Job, Steps, Undecided, installed, main

TYPES = {"bool": "bool", "float16": "f16", "float32": "f32", "float64": "f64"}
TYPES.update(
    {
        "{}{}".format(name, bits): "{}{}".format(name[0], bits)
        for name in ("int", "uint")
        for bits in (8, 16, 32, 64)
    }
)
READ = (
    "def read(value):",
    "    # The binding cannot return a size that tract has computed, unless as a plain number.",
    "    try:",
    "        return value.to_numpy()",
    "    except tract.TractError as error:",
    "        if 'TDim' not in str(error): raise",
    "        return value.convert_to(tract.DatumType.I64).to_numpy()",
)


def locate(job: Job) -> None:
    job.version(installed("tract numpy", "tract"))


def run(job: Job, _: None) -> None:
    steps = Steps(job, "import tract")
    # Releases before 0.23 have other names for the same steps.
    is_old = not hasattr(steps["tract"].onnx(), "load")
    steps.stage(
        "load", "model = tract.onnx().{}('model.onnx')".format("model_for_path" if is_old else "load")
    )
    for at, tensor in enumerate(job.inputs if job.options["input_facts"] == "real" else []):
        if tensor.shape is None or tensor.dtype not in TYPES:
            raise Undecided("tract has no fact for an input of type {}".format(tensor.dtype))
        steps.run(
            "model.set_input_fact({}, {!r})".format(
                at, ",".join([*map(str, tensor.shape), TYPES[tensor.dtype]])
            )
        )
    steps.stage("analyse", "model = model.{}()".format("into_typed" if is_old else "into_model"))
    steps.stage("optimise", "plan = model{}.into_runnable()".format(".into_optimized()" if is_old else ""))
    if not job.compile_only:
        job.stage("run")
        steps.read_inputs()
        steps.run(*READ)
        steps.infer("[read(value) for value in plan.run(inputs)]")


if __name__ == "__main__":
    main(locate, run)
