"""run_ort.py MODEL INPUTS OUTPUTS [REPEAT]    runs a model on onnxruntime with its default settings

Of several inferences, the one furthest from their median is saved.
"""

import sys

import numpy as np
import onnxruntime

model, inputs, outputs, *repeat = sys.argv[1:]
session = onnxruntime.InferenceSession(model)
given = np.load(inputs)
feeds = {info.name: given[info.name] for info in session.get_inputs()}
results = [session.run(None, feeds) for _ in range(int(repeat[0]) if repeat else 1)]
furthest = 0
if len(results) > 1:
    rows = np.array([np.concatenate([np.ravel(array) for array in result]) for result in results], float)
    furthest = int(np.abs(rows - np.median(rows, axis=0)).max(axis=1, initial=0).argmax())
names = [info.name for info in session.get_outputs()]
np.savez(outputs, **dict(zip(names, results[furthest], strict=True)))
