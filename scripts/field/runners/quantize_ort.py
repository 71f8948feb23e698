"""quantize_ort.py MODEL INPUT_LIST    quantizes a model with onnxruntime's percentile calibrator"""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

model, input_list = sys.argv[1:]
types = {info.name: info.type.tensor_type for info in onnx.load(model).graph.input}


def read(line: str) -> dict[str, Any]:
    """A raw file has no shape, so the model's is used, in which one size may be dynamic."""
    sample = {}
    for entry in line.split():
        name, _, file = entry.partition(":=")
        flat = np.fromfile(file, onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type))
        sample[name] = flat.reshape([dim.dim_value or -1 for dim in types[name].shape.dim])
    return sample


samples = iter([read(line) for line in Path(input_list).read_text().splitlines()])
reader = SimpleNamespace(get_next=lambda: next(samples, None))
method = quantization.CalibrationMethod.Percentile
quantization.quantize_static(model, "quantized.onnx", reader, calibrate_method=method)
