"""run_simplified.py TOOL MODEL INPUTS OUTPUTS    runs what onnxsim or onnxslim makes of a model

onnxruntime runs it with optimisations off, so that a fault is the tool's.
"""

import subprocess
import sys

tool, model, inputs, outputs = sys.argv[1:]
if status := subprocess.call([tool, model, "simplified.onnx"]):
    sys.exit(status if status > 0 else 128 - status)

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession("simplified.onnx", options)
given = np.load(inputs)
arrays = session.run(None, {info.name: given[info.name] for info in session.get_inputs()})
np.savez(outputs, **{info.name: array for info, array in zip(session.get_outputs(), arrays, strict=True)})
