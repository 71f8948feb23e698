"""save_ort.py MODEL    has onnxruntime save its optimised model with the weights apart, and load that again"""

import sys

import onnxruntime

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.optimized_model_filepath = "saved.onnx"
for key, value in (("file_name", "saved.bin"), ("min_size_in_bytes", "1024")):
    options.add_session_config_entry(f"session.optimized_model_external_initializers_{key}", value)
onnxruntime.InferenceSession(sys.argv[1], options)
onnxruntime.InferenceSession("saved.onnx")
