"""The parts of Relay that TI's example uses. A built library is the ONNX model itself."""

import json
from types import SimpleNamespace

from ti_standin import relay_flow

open_configs = []


def _from_onnx(model, shape):
    module = SimpleNamespace(model=model, network=relay_flow.from_onnx(model, shape), offloaded=False)
    return module, {"weights": 1}


def _build(mod, target, params):
    if target != "llvm":
        raise ValueError("host emulation needs the target llvm")
    if mod.offloaded and not open_configs:
        raise RuntimeError("a module with TIDL subgraphs must be built inside tidl.build_config")

    def export_library(path):
        with open(path, "wb") as file:
            file.write(mod.model.SerializeToString())

    graph = json.dumps({"offloaded": mod.offloaded})
    return graph, SimpleNamespace(export_library=export_library), dict(params, tidl_0_const=1)


def save_param_dict(params):
    return json.dumps(params).encode()


frontend = SimpleNamespace(from_onnx=_from_onnx)
build_module = SimpleNamespace(build=_build)
