"""run_ort.py MODEL INPUTS OUTPUTS [REPEAT]    runs a model on onnxruntime with its default settings

The variable `opt_level` lowers its optimisation. Of several inferences, the one furthest from their median is saved.
"""

import os
import sys

import numpy as np
import onnxruntime

model, inputs, outputs, *repeat = sys.argv[1:]
options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
lower = {
    "extended": levels.ORT_ENABLE_EXTENDED,
    "basic": levels.ORT_ENABLE_BASIC,
    "none": levels.ORT_DISABLE_ALL,
}
options.graph_optimization_level = lower.get(os.environ.get("opt_level", ""), levels.ORT_ENABLE_ALL)  # noqa: SIM112
session = onnxruntime.InferenceSession(model, options)
given = np.load(inputs)
feeds = {info.name: given[info.name] for info in session.get_inputs()}
results = [session.run(None, feeds) for _ in range(int(repeat[0]) if repeat else 1)]
furthest = 0
if len(results) > 1:
    rows = np.array([np.concatenate([np.ravel(array) for array in result]) for result in results], float)
    furthest = int(np.abs(rows - np.median(rows, axis=0)).max(axis=1, initial=0).argmax())
names = [info.name for info in session.get_outputs()]
np.savez(outputs, **dict(zip(names, results[furthest], strict=True)))
