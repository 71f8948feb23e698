"""Stand-in for the onnxruntime_tidl wheel, with upstream's habit of falling back to the CPU."""

import enum
import os
import sys

from ti_standin import FAULTS, SETTINGS, compute, find_library, note, say

__version__ = SETTINGS["ort"]
# Upstream's package lies further along sys.path, and its native part does the arithmetic.
__path__ = [*__path__, *(os.path.join(entry, "onnxruntime") for entry in sys.path)]

CPU = "CPUExecutionProvider"
GraphOptimizationLevel = enum.Enum(
    "GraphOptimizationLevel", "ORT_DISABLE_ALL ORT_ENABLE_BASIC ORT_ENABLE_EXTENDED ORT_ENABLE_ALL"
)


class SessionOptions:
    __slots__ = ["graph_optimization_level"]

    def __init__(self):
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL


def get_available_providers():
    return ["TIDLExecutionProvider", "TIDLCompilationProvider", CPU]


class InferenceSession:
    def __init__(self, path_or_bytes, sess_options=None, providers=None, provider_options=None):
        from ti_standin.providers import Compiler, Emulator

        if len(providers) != 2 or providers[1] != CPU or len(provider_options) != 2:
            raise ValueError("give a TIDL provider and the CPU's, with options for each")
        kind = {"TIDLCompilationProvider": Compiler, "TIDLExecutionProvider": Emulator}[providers[0]]
        options = {key: str(value) for key, value in provider_options[0].items()}
        level = (sess_options or SessionOptions()).graph_optimization_level.name
        note("session", provider=providers[0], options=options, level=level, python=sys.version_info[:2])
        self._path, self._providers, self._may_fall_back = path_or_bytes, list(providers), True
        try:
            if not find_library("libtidl_onnxrt_EP.so"):
                say("Error -   libtidl_onnxrt_EP.so: cannot open shared object file")
                raise RuntimeError("the provider's library did not load")
            if "provider_fails" in FAULTS:
                raise RuntimeError("the provider did not start")
            self._provider = kind(path_or_bytes, options)
        except RuntimeError as error:
            self._fall_back(error)

    def _fall_back(self, error):
        print(f"EP Error {error} when using {self._providers}\nFalling back to {[CPU]} and retrying.")
        self._providers, self._provider = [CPU], None

    def get_providers(self):
        return self._providers

    def disable_fallback(self):
        self._may_fall_back = False

    def run(self, output_names, input_feed):
        if output_names is not None:
            raise ValueError("the stand-in returns every output")
        if self._provider and "run_fails" in FAULTS:
            error = RuntimeError("Non-zero status code returned while running TIDL_0 node")
            if not self._may_fall_back:
                raise error
            self._fall_back(error)
        return self._provider.run(input_feed) if self._provider else compute(self._path, input_feed)
