"""Run a model on the HTP emulator with no node on the CPU, and with nothing of nnbisect.

python on_htp.py MODEL INPUTS OUTPUTS [KEY=VALUE]...    with the provider's options. OUTPUTS may be -, to compile only.
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
import onnxruntime_qnn as qnn

model, inputs, outputs, *words = sys.argv[1:]
ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
options, devices = ort.SessionOptions(), [one for one in ort.get_ep_devices() if one.ep_name == qnn.EP_NAME]
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
given = dict(word.split("=") for word in words)
options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), **given})
session = ort.InferenceSession(model, options, enable_fallback=False)
if outputs != "-":
    names = [one.name for one in session.get_outputs()]
    np.savez(outputs, **dict(zip(names, session.run(None, dict(np.load(inputs))), strict=True)))
