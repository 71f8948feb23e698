"""optimise_onnxscript.py MODEL    runs onnxscript's optimiser"""

import sys

import onnxscript.optimizer

onnxscript.optimizer.optimize(onnxscript.ir.load(sys.argv[1]))
