"""Load a model in ONNX Runtime and run it once."""

import json
import os
import sys
from collections import Counter
from typing import Any, Dict

from driverkit import Job, SetupError, Undecided, main

CPU = "CPUExecutionProvider"
LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
NUMPY_TYPES = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}


def provider_of(job: Job) -> str:
    name: str = job.options["provider"]
    return name if name.endswith("ExecutionProvider") else name + "ExecutionProvider"


def settings_of(job: Job) -> Dict[str, str]:
    return {key: value for key, value in job.options.items() if key not in ("provider", "opt_level")}


def locate(job: Job) -> Any:
    try:
        import onnxruntime as ort
    except ImportError as error:
        raise SetupError(
            "{} cannot import onnxruntime ({}). Install it there, or name another interpreter with "
            "--python.".format(sys.executable, error)
        ) from error
    job.version("onnxruntime " + ort.__version__)
    available = {name.lower(): name for name in ort.get_available_providers()}
    if provider_of(job).lower() not in available:
        raise SetupError(
            "this onnxruntime has no {}; it has {}. Install a build that has it and name its interpreter "
            "with --python.".format(provider_of(job), ", ".join(available.values()))
        )
    job.options["provider"] = available[provider_of(job).lower()]
    if provider_of(job) == CPU and settings_of(job):
        raise SetupError(
            "unknown option {}: the CPU provider has no settings. The options of ort are provider and "
            "opt_level.".format(", ".join(settings_of(job))),
            usage=True,
        )
    return ort


def run(job: Job, ort: Any) -> None:
    provider, level = provider_of(job), LEVELS[job.options["opt_level"]]
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    # The profile is the one record, in every release, of which provider ran each node.
    options.enable_profiling = provider != CPU
    job.stage("load")
    job.command(
        ["onnxruntime.InferenceSession('model.onnx', providers=['{}'])  # {}".format(provider, level)]
    )
    session = ort.InferenceSession(
        os.path.basename(job.model),
        options,
        providers=[provider],
        provider_options=[settings_of(job)],
        enable_fallback=False,
    )
    session.disable_fallback()
    if provider not in session.get_providers():
        raise SetupError("{} did not start, so onnxruntime would run on the CPU.".format(provider))
    if job.compile_only:
        if provider != CPU:
            require_offload(job, ort, options)
        return
    job.stage("run")
    job.command(["session.run(None, inputs)"])
    job.save_outputs(infer(job, ort, session))
    if provider != CPU:
        with open(session.end_profiling(), encoding="utf-8") as file:
            placed = Counter(event.get("args", {}).get("provider") for event in json.load(file))
        del placed[None]
        job.offloaded(placed[provider], sum(placed.values()))


def require_offload(job: Job, ort: Any, options: Any) -> None:
    """With no run there is no profile, so ask for a session that may not use the CPU at all."""
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        ort.InferenceSession(
            job.model, options, [provider_of(job)], [settings_of(job)], enable_fallback=False
        )
    except Exception as error:
        raise Undecided(
            "some or all nodes are placed on the CPU, and only a run shows which: drop --stop-after"
        ) from error


def infer(job: Job, ort: Any, session: Any) -> Dict[str, Any]:
    import numpy as np

    feeds = job.feeds()
    for tensor in job.inputs:
        if tensor.kind != "tensor":
            continue
        if tensor.dtype == "string":
            feeds[tensor.name] = feeds[tensor.name].astype(object)
        elif tensor.onnx_type not in NUMPY_TYPES:
            bits = np.ascontiguousarray(feeds[tensor.name])
            feeds[tensor.name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, tensor.onnx_type)
    names = [output.name for output in session.get_outputs()]
    if all(tensor.onnx_type in NUMPY_TYPES or not tensor.onnx_type for tensor in job.outputs):
        return dict(zip(names, session.run(None, feeds)))
    # numpy has no bfloat16, float8 or 4-bit type, so such outputs are computed but not handed back.
    wrapped = {
        name: value if isinstance(value, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(value)
        for name, value in feeds.items()
    }
    values = dict(zip(names, session.run_with_ort_values(None, wrapped)))
    plain = [t.name for t in job.outputs if t.kind == "tensor" and t.onnx_type in NUMPY_TYPES]
    return {name: values[name].numpy() for name in plain}


if __name__ == "__main__":
    main(locate, run)
