"""run_tvm.py MODEL INPUTS OUTPUTS    compiles a model with TVM's Relax for this CPU, and runs it"""

import sys

import numpy as np
import onnx
import ports
import tvm
from tvm.relax.frontend.onnx import from_onnx

model, inputs, outputs = sys.argv[1:]
imported = from_onnx(onnx.load(model), keep_params_in_input=False)
program = tvm.compile(tvm.relax.transform.DecomposeOpsForInference()(imported), target="llvm")
main = tvm.relax.VirtualMachine(program, tvm.cpu())["main"]
result = main(*map(tvm.runtime.tensor, ports.feeds(model, inputs).values()))
results = result if len(ports.output_names(model)) > 1 else [result]
# A shape comes back as a tuple of numbers.
ports.save(model, outputs, [each.numpy() if hasattr(each, "numpy") else np.array(each) for each in results])
