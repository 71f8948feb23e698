"""Convert a model to MNN and run it, with nothing of nnbisect.

python on_mnn.py MODEL INPUTS OUTPUTS NAME...    with the names of the outputs
"""

import sys

# This is the native converter. The mnnconvert command around it uploads its arguments.
import _tools
import MNN
import numpy as np

model, inputs, outputs, *names = sys.argv[1:]
_tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", model, "--MNNModel", "net.mnn"])
expr, feeds = MNN.expr, dict(np.load(inputs))
kinds = {"f": ("float32", expr.float), "i": ("int32", expr.int)}
given = [
    expr.const(one.astype(kinds[one.dtype.kind][0]), list(one.shape), expr.NCHW, kinds[one.dtype.kind][1])
    for one in feeds.values()
]
module = MNN.nn.load_module_from_file("net.mnn", list(feeds), names)
results = [expr.convert(one, expr.NCHW) for one in module.forward(given)]
np.savez(outputs, **{name: np.array(one.read()) for name, one in zip(names, results, strict=True)})
