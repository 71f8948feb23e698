"""Quantize a model and run it on the HTP emulator, with nothing of nnbisect. This runs in the `ort-qnn` environment.

python directly.py sqnr|own-errors FOLDER SAMPLE EXCLUDED.json RESULT.json
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime as ort
import onnxruntime_qnn as qnn
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug as debug
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

QDQ = "qdq.onnx"


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, files: list[Path]) -> None:
        self._left = (dict(np.load(file)) for file in files)

    def get_next(self) -> Any:
        return next(self._left, None)


def sqnr(model: str, sample: Path) -> float | None:
    """None if the model does not compile, or does not run."""
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    options, feeds = ort.SessionOptions(), dict(np.load(sample))
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    options.add_provider_for_devices(devices, {"soc_model": "57", "backend_path": qnn.get_qnn_htp_path()})
    try:
        got = ort.InferenceSession(QDQ, options, enable_fallback=False).run(None, feeds)[0].astype(float)
    except ort.capi.onnxruntime_pybind11_state.EPFail:
        return None
    want = ort.InferenceSession(model).run(None, feeds)[0].astype(float)
    return float(20 * np.log10(np.linalg.norm(want) / np.linalg.norm(got - want)))


def own_errors(model: str, sample: Path) -> dict[str, float]:
    """Each tensor's SQNR across its own quantization."""
    debug.modify_model_output_intermediate_tensors(QDQ, "every-tensor.onnx")
    matching = debug.create_activation_matching(
        debug.collect_activations("every-tensor.onnx", Samples([sample]))
    )
    activations = {
        name: debug.compute_signal_to_quantization_noice_ratio(pair["pre_qdq"], pair["post_qdq"])
        for name, pair in matching.items()
    }
    # The function that compares weights takes no scalar.
    pairs = {
        name: pair
        for name, pair in debug.create_weight_matching(model, QDQ).items()
        if np.ndim(pair["float"])
    }
    errors = {**activations, **debug.compute_weight_error(pairs)}
    return {name: float(value) for name, value in errors.items()}


if __name__ == "__main__":
    what, folder, number, excluded, result = sys.argv[1:]
    source, named = "named.onnx", onnx.load(Path(folder) / "model.onnx")
    for node in named.graph.node:
        node.name = node.name or node.output[0]
    onnx.save(named, source)
    calibration = Samples(sorted(Path(folder).glob("*.npz")))
    config = get_qnn_qdq_config(source, calibration, nodes_to_exclude=json.loads(Path(excluded).read_text()))
    quantization.quantize(source, QDQ, config)
    measure = sqnr if what == "sqnr" else own_errors
    Path(result).write_text(json.dumps(measure(source, Path(folder) / f"{number}.npz")))
