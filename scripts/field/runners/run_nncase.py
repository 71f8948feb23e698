"""run_nncase.py MODEL INPUTS OUTPUTS    compiles a model with nncase for the K230, and simulates it"""

import os
import sys
from pathlib import Path

import nncase
import ports

model, inputs, outputs = sys.argv[1:]
# The simulator is a program that lies beside the package.
os.environ["PATH"] += f"{os.pathsep}{Path(nncase.__file__).parents[1]}"
options = nncase.CompileOptions()
options.target = "k230"
compiler = nncase.Compiler(options)
compiler.import_onnx(Path(model).read_bytes(), nncase.ImportOptions())
compiler.compile()
kmodel = compiler.gencode_tobytes()
simulator = nncase.Simulator()
simulator.load_model(kmodel)
arrays = list(ports.feeds(model, inputs).values())
for at, array in enumerate(arrays):
    simulator.set_input_tensor(at, nncase.RuntimeTensor.from_numpy(array))
simulator.run()
ports.save(
    model, outputs, [simulator.get_output_tensor(at).to_numpy() for at in range(simulator.outputs_size)]
)
