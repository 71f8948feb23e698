"""Compile a model with Qualcomm's HTP compiler from onnxruntime-qnn, and run it in the emulator."""

import functools
import os
from typing import Any, Dict, List, NamedTuple

from driverkit import Job, NullBuild, SetupError, importing, main, pip_advice
from driverkit.ort_placement import QNN_TRACE, RECORD_ASSIGNMENT, assigned
from driverkit.own_program import run_own_program

CONTEXT = "artifacts/context.onnx"
NAMED = "named.onnx"
HTP_LINE = "provider['backend_path'] = qnn.get_qnn_htp_path()"
DRIVER_OPTIONS = ("opt_level", "activation_type", "weight_type", "nodes_to_exclude")
SESSION_PREFIXES = ("session.", "ep.", "optimization.")
LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}


class Qnn(NamedTuple):
    ort: Any
    plugin: Any
    devices: Any


@functools.lru_cache(maxsize=None)
def register(ort: Any, plugin: Any) -> None:
    """A plugin can be registered only once, and a warm worker has done it for its forks."""
    ort.register_execution_provider_library(plugin.EP_NAME, plugin.get_library_path())


def locate(job: Job) -> Qnn:
    # The manifest sets it too, but this file is also run by hand. It only works before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    wanted = "onnxruntime-qnn onnx" if job.settings["quantize"] else "onnxruntime-qnn"
    with importing("onnxruntime-qnn", pip_advice(wanted, "Python 3.11 or later")):
        import onnxruntime as ort
        import onnxruntime_qnn as plugin

        if job.settings["quantize"]:
            import onnxruntime.quantization
    job.version("onnxruntime-qnn {} with onnxruntime {}".format(plugin.__version__, ort.__version__))
    # Exceptions give a catch-all code. The compiler's own reason goes only to the verbose default logger, and
    # the plugin reads the level once, when it is registered.
    ort.set_default_logger_severity(0)
    try:
        register(ort, plugin)
    except Exception as error:
        raise SetupError(
            "onnxruntime {} cannot load this onnxruntime-qnn ({}). Upgrade both together.".format(
                ort.__version__, error
            )
        ) from error
    # It reports its hardware as a CPU, so only the name tells it apart.
    devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.EP_NAME]
    if not devices:
        raise SetupError("onnxruntime-qnn offers no device on this machine. It needs x86-64 Linux.")
    return Qnn(ort, plugin, devices)


def run(job: Job, qnn: Qnn) -> None:
    job.script("import numpy as np", "import onnxruntime as ort", "import onnxruntime_qnn as qnn", "")
    model = quantize(job) if job.settings["quantize"] else "model.onnx"
    job.stage("compile")
    options = session_options(job, qnn, model)
    try:
        session = qnn.ort.InferenceSession(model, options, enable_fallback=False)
    except Exception as error:
        if "Failed to finalize QNN graph" not in str(error):
            raise
        print(error)
        raise NullBuild("QNN could not finalize the graph") from error
    job.offloaded(*assigned(session, dict(QNN_TRACE, **job.options)))
    if job.compile_only:
        return
    job.stage("run")
    if job.run_cmd:
        del session
        if not os.path.exists(CONTEXT):
            raise NullBuild("QNN wrote no context binary")
        run_own_program(job, os.path.dirname(CONTEXT))
        return
    job.command(["session.run(None, inputs)"])
    names = [output.name for output in session.get_outputs()]
    job.script("inputs = dict(np.load('inputs.npz'))", inference="session.run(None, inputs)")
    for _ in job.inferences():
        job.save_outputs(dict(zip(names, session.run(None, job.feeds()))))


def session_options(job: Job, qnn: Qnn, model: str) -> Any:
    given = {key: value for key, value in job.options.items() if key not in DRIVER_OPTIONS}
    entries = {key: value for key, value in given.items() if key.startswith(SESSION_PREFIXES)}
    provider = {key: value for key, value in given.items() if key not in entries}
    if job.run_cmd:
        os.mkdir(os.path.dirname(CONTEXT))
        entries.update({"ep.context_enable": "1", "ep.context_file_path": CONTEXT})
    level = LEVELS[job.options["opt_level"]]
    call = "onnxruntime.InferenceSession({!r})  # QNN provider options {}, session entries {}, {}"
    job.command([call.format(model, provider, entries, level)])

    options = qnn.ort.SessionOptions()
    options.log_severity_level = 2
    options.graph_optimization_level = getattr(qnn.ort.GraphOptimizationLevel, level)
    job.script(
        "ort.set_default_logger_severity(0)  # The compiler's own reason is logged only at this level.",
        "ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())",
        "devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]",
        "options = ort.SessionOptions()",
        "options.log_severity_level = 2",
        "options.graph_optimization_level = ort.GraphOptimizationLevel." + level,
        *("options.add_session_config_entry{!r}".format(e) for e in given.items() if e[0] in entries),
        "provider = {}".format(provider),
        *([] if {"backend_type", "backend_path"} & set(provider) else [HTP_LINE]),
        "options.add_provider_for_devices(devices, provider)",
        "session = ort.InferenceSession({!r}, options, enable_fallback=False)".format(model),
    )
    entries[RECORD_ASSIGNMENT] = "1"
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    if "backend_type" not in provider:
        provider.setdefault("backend_path", qnn.plugin.get_qnn_htp_path())
    options.add_provider_for_devices(qnn.devices, dict(QNN_TRACE, **provider))
    return options


def quantize(job: Job) -> str:
    from onnxruntime import quantization
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    class Samples:
        def __init__(self) -> None:
            self._left = iter(job.calibration())

        def get_next(self) -> Any:
            return next(self._left, None)

    job.stage("quantize")
    types = {key: job.options[key] for key in ("activation_type", "weight_type")}
    excluded = job.options.get("nodes_to_exclude", [])
    job.command(["quantize('model.onnx', 'qdq.onnx', get_qnn_qdq_config(...))  # {}".format(types)])
    keywords: Dict[str, Any] = {key: quantization.QuantType[name] for key, name in types.items()}
    files = job.calibration_files()
    spelled = "".join(", {}=quantization.QuantType.{}".format(*pair) for pair in types.items())
    source = with_node_names(job, excluded)
    job.script(
        "from onnxruntime import quantization",
        "from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config",
        "class Samples:",
        "    left = (dict(np.load(file)) for file in {})".format(files),
        "    def get_next(self): return next(self.left, None)",
        "config = get_qnn_qdq_config({!r}, Samples(), nodes_to_exclude={}{})".format(
            source, excluded, spelled
        ),
        "quantization.quantize({!r}, 'qdq.onnx', config)".format(source),
        "",
    )
    config = get_qnn_qdq_config(source, Samples(), nodes_to_exclude=excluded, **keywords)
    quantization.quantize(source, "qdq.onnx", config)
    job.share("qdq.onnx", "the quantized model that the compiler saw")
    job.quantized("qdq.onnx")
    return "qdq.onnx"


def with_node_names(job: Job, excluded: List[str]) -> str:
    """The quantizer excludes a node only by its name, and nnbisect calls one without a name by its output."""
    import onnx

    model = onnx.load("model.onnx", load_external_data=False) if excluded else onnx.ModelProto()
    unnamed = [node for node in model.graph.node if not node.name and node.output[0] in excluded]
    if not unnamed:
        return "model.onnx"
    for node in unnamed:
        node.name = node.output[0]
    onnx.save(model, NAMED)
    job.share(NAMED)
    return NAMED


if __name__ == "__main__":
    main(locate, run)
