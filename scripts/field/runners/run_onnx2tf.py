"""run_onnx2tf.py MODEL INPUTS OUTPUTS    converts a model with onnx2tf, and runs it on LiteRT"""

import shutil
import sys

import onnx2tf
import ports
from ai_edge_litert.interpreter import Interpreter

model, inputs, outputs = sys.argv[1:]
feeds = ports.feeds(model, inputs)
# onnx2tf writes over its input.
shutil.copyfile(model, "net.onnx")
onnx2tf.convert(
    "net.onnx", output_folder_path="lite", verbosity="warn", keep_shape_absolutely_input_names=[*feeds]
)
lite = Interpreter("lite/net_float32.tflite", num_threads=1)
lite.allocate_tensors()
for port, array in zip(lite.get_input_details(), feeds.values(), strict=False):
    lite.set_tensor(port["index"], array.astype(port["dtype"]).reshape(port["shape"]))
lite.invoke()
ports.save(model, outputs, [lite.get_tensor(port["index"]) for port in lite.get_output_details()])
