"""run_mnn.py MODEL INPUTS OUTPUTS    converts a model to MNN and runs it"""

import os
import sys

# This is the native converter. The mnnconvert command around it uploads its arguments.
import _tools
import MNN
import numpy as np
import ports

model, inputs, outputs = sys.argv[1:]
_tools.mnnconvert(
    ["mnnconvert", "-f", "ONNX", "--modelFile", model, "--MNNModel", "net.mnn", "--bizCode", "x"]
)
if not os.path.exists("net.mnn"):
    sys.exit("the converter wrote no model")
expr, feeds = MNN.expr, ports.feeds(model, inputs)
module = MNN.nn.load_module_from_file("net.mnn", list(feeds), ports.output_names(model))
variables = []
for array in feeds.values():
    dtype, kind = ("float32", expr.float) if array.dtype.kind == "f" else ("int32", expr.int)
    variables.append(expr.const(array.astype(dtype), list(array.shape), expr.NCHW, kind))
results = [expr.convert(each, expr.NCHW) for each in module.forward(variables)]
ports.save(model, outputs, [np.array(each.read()) for each in results])
