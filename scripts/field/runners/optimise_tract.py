"""optimise_tract.py MODEL    optimises a model with the API of tract 0.19"""

import sys

import tract

loaded = tract.onnx().model_for_path(sys.argv[1])
loaded.into_optimized()
