"""run_tract.py MODEL INPUTS OUTPUTS    runs a model on tract"""

import sys

import numpy as np
import tract

model, inputs, outputs = sys.argv[1:]
loaded = tract.onnx().load(model)
order = [loaded.input_name(at) for at in range(loaded.input_count())]
plan = loaded.into_model().into_runnable()
given = np.load(inputs)
arrays = [each.to_numpy() for each in plan.run([given[name] for name in order])]

# tract names an output after its node. Importing onnx is most of a run, so a failing run does without it.
import onnx  # noqa: E402

names = [info.name for info in onnx.load(model).graph.output]
np.savez(outputs, **dict(zip(names, arrays, strict=True)))
