"""Load a model in ONNX Runtime and run it."""

import os
import re
from typing import Any, Dict

import placement
from ort_options import CPU, Setup

from driverkit import Job, SetupError, Undecided, importing, main
from driverkit.ort_placement import QNN_TRACE, RECORD_ASSIGNMENT, assigned

QNN = "QNNExecutionProvider"
NUMPY_TYPES = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
# Earlier releases accept session.disable_cpu_ep_fallback, as they do any key, and ignore it.
CAN_FORBID_CPU = (1, 16)


def locate(job: Job) -> Setup:
    with importing("onnxruntime", "Install it there, or name another interpreter with --python."):
        import onnxruntime as ort
    job.version("onnxruntime " + ort.__version__)
    return Setup(ort, job.options)


def run(job: Job, setup: Setup) -> None:
    offloads = setup.providers != [CPU]
    options = setup.session_options()
    records = offloads and hasattr(setup.ort.InferenceSession, "get_provider_graph_assignment_info")
    if offloads:
        # The profile is the one record, in every release, of which provider ran each node.
        options.enable_profiling = True
    if records:
        options.add_session_config_entry(RECORD_ASSIGNMENT, "1")
    job.stage("load")
    notes = [setup.level, *map("=".join, [*setup.attributes.items(), *setup.entries.items()])]
    call = "onnxruntime.InferenceSession('model.onnx', providers={})  # {}"
    job.command([call.format(setup.providers, ", ".join(notes))])
    job.script(*setup.script())
    traced = dict(QNN_TRACE, **setup.settings_of(QNN)) if records and QNN in setup.providers else None
    if traced:
        setup.settings_of(QNN).update(traced)
    session = open_session(job, setup, options, len(setup.providers))
    placed = assigned(session, traced) if records else None
    if job.compile_only:
        if placed:
            job.offloaded(*placement.without_run(placed))
        elif offloads:
            del session  # A device may not have the memory for two sessions.
            require_offload(job, setup)
        return
    job.stage("run")
    job.command(["session.run(None, inputs)"])
    job.script(
        "session.disable_fallback()",
        "inputs = dict(np.load('inputs.npz'))",
        inference="session.run(None, inputs)",
    )
    for _ in job.inferences():
        job.save_outputs(infer(job, setup.ort, session))
    if offloads:
        job.offloaded(*placement.after_run(job, session.end_profiling(), placed))


def open_session(job: Job, setup: Setup, options: Any, count: int) -> Any:
    """Open a session with the first `count` providers."""
    # When a provider fails, onnxruntime tries again without it. The keyword that forbids this is ignored by some
    # releases and refused by others, but they all consult this attribute.
    never = property(lambda _: False, lambda _, __: None)
    strict = type("InferenceSession", (setup.ort.InferenceSession,), {"_enable_fallback": never})
    providers, settings = setup.providers[:count], setup.settings[:count]
    keywords: Dict[str, Any] = {}
    if setup.devices:
        # A plugin is chosen by device, because by name onnxruntime would look for a built-in provider. A
        # session takes all its providers one way, so the others are chosen by device too. The CPU is added
        # without being named.
        for name, own in zip(providers, settings):
            if name == CPU:
                break
            if name in setup.devices:
                # Most plugins refuse more than one device.
                options.add_provider_for_devices(setup.devices[name][:1], own)
            else:
                options.add_provider(name, own)
    else:
        keywords = {"providers": providers, **({"provider_options": settings} if any(settings) else {})}
    session = strict(os.path.basename(job.model), options, **keywords)
    session.disable_fallback()
    for name in providers:
        if name not in session.get_providers():
            raise SetupError("{} did not start, so onnxruntime would run without it.".format(name))
    return session


def require_offload(job: Job, setup: Setup) -> None:
    """With no run there is no profile, so ask for a session that may not use the CPU at all."""
    if tuple(map(int, re.findall(r"\d+", setup.ort.__version__)[:2])) < CAN_FORBID_CPU:
        raise Undecided("in this onnxruntime only a run shows where nodes are placed: drop --stop-after")
    on_cpu = Undecided(
        "some or all nodes are placed on the CPU, and only a run shows which: drop --stop-after"
    )
    before_cpu = [*setup.providers, CPU].index(CPU)
    if not before_cpu:
        raise on_cpu
    options = setup.session_options()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # The first session has written the compiled model, and onnxruntime refuses to overwrite it.
    options.add_session_config_entry("ep.context_enable", "0")
    try:
        open_session(job, setup, options, before_cpu)
    except Exception as error:
        raise on_cpu from error
    job.offloaded(job.node_count, job.node_count)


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
