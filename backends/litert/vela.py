"""Arm's Vela compiler, which exits 0 however many operators it leaves on the CPU."""

from typing import List, Tuple

from driverkit import CpuNode, Job, Steps

NPU_PARTITION = "ethos-u"


def compile_for_npu(job: Job, steps: Steps, model: str) -> None:
    flags = ["--accelerator-config", job.options["accelerator_config"], "--optimise", job.options["optimise"]]
    steps.tool("compile", ["vela", model, "--output-dir", "npu", *flags, *job.options.get("vela_args", [])])
    compiled = model.replace("lite/", "npu/").replace(".tflite", "_vela.tflite")
    steps.require("os.path.exists({!r})".format(compiled), "Vela wrote no model")
    left = operators(compiled)
    cpu = [CpuNode(result, op) for result, op in left if op != NPU_PARTITION]
    partitions = len(left) - len(cpu)
    # Vela may drop an operator that only reshapes, which is then not on the NPU either.
    count = max(len(operators(model)) - len(cpu), partitions) if partitions else 0
    job.offloaded(count, count + len(cpu), partitions, cpu)


def operators(path: str) -> List[Tuple[str, str]]:
    """The name of each operator's first result, and LiteRT's name for its type."""
    from ai_edge_litert import schema_py_generated as schema

    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
    with open(path, "rb") as file:
        model = schema.ModelT.InitFromPackedBuf(file.read(), 0)
    kinds = [
        code.customCode.decode()
        if code.customCode
        else names[max(code.builtinCode, code.deprecatedBuiltinCode)]
        for code in model.operatorCodes
    ]
    return [
        (graph.tensors[operator.outputs[0]].name.decode(errors="replace"), kinds[operator.opcodeIndex])
        for graph in model.subgraphs
        for operator in graph.operators or []
    ]
