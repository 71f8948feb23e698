"""quantize_onnx2tf.py MODEL INPUTS    converts a model to int8 LiteRT with onnx2tf, calibrated on its inputs"""

import shutil
import sys

import numpy as np
import onnx2tf
import ports

model, inputs = sys.argv[1:]
calibration = []
for at, (name, array) in enumerate(ports.feeds(model, inputs).items()):
    np.save(f"sample{at}.npy", np.moveaxis(array, 1, -1) if array.ndim == 4 else array)
    calibration.append([name, f"sample{at}.npy", 0.0, 1.0])
# onnx2tf writes over its input.
shutil.copyfile(model, "net.onnx")
onnx2tf.convert(
    "net.onnx",
    output_folder_path="lite",
    verbosity="warn",
    output_integer_quantized_tflite=True,
    custom_input_op_name_np_data_path=calibration,
)
