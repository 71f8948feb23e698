"""A toolchain that stores each tensor in float16, on onnx's own evaluator.

python half.py MODEL INPUTS OUTPUTS [OP=FACTOR]...    where each such op's result is wrong by that factor
"""

import sys

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator


def stored(array):
    with np.errstate(over="ignore"):
        return np.asarray(array).astype("f2").astype("f4") if array.dtype == np.float32 else array


def run(model, inputs, bugs):
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    values = {name: stored(value) for name, value in {**weights, **inputs}.items()}
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    for node in model.graph.node:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(node, opsets=opsets).run(
                None, {name: values[name] for name in node.input}
            )
        for name, result in zip(node.output, results, strict=True):
            values[name] = stored((result * bugs.get(node.op_type, 1)).astype(result.dtype))
    return {output.name: values[output.name] for output in model.graph.output}


def command(*bugs):
    return " ".join([sys.executable, __file__, "{model} {inputs} {outputs}", *bugs])


if __name__ == "__main__":
    factors = {op: float(factor) for op, factor in (word.split("=") for word in sys.argv[4:])}
    np.savez(sys.argv[3], **run(onnx.load(sys.argv[1]), dict(np.load(sys.argv[2])), factors))
