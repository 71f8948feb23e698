"""python run_htp.py compile|run [KEY=VALUE...] MODEL    compiles a model with onnxruntime-qnn, and may emulate it"""

import sys

import onnxruntime
import onnxruntime_qnn as qnn
from run_ort import feeds

stage, *settings, model = sys.argv[1:]
# The compiler gives its reason only at this level.
onnxruntime.set_default_logger_severity(0)
onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
options = onnxruntime.SessionOptions()
options.log_severity_level = 2
options.add_provider_for_devices(
    [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME],
    {"backend_path": qnn.get_qnn_htp_path(), **dict(word.split("=") for word in settings)},
)
session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
if stage == "run":
    session.run(None, feeds(session, None))
