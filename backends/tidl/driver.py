"""Compile a model with onnxruntime-tidl, calibrate it, and run it in host emulation or on a board."""

import os
import shutil
from typing import Any, Dict, List, NamedTuple, Optional

import board
import subgraph_names
import ti_artifacts
import ti_session
from subgraph_names import Source
from ti_options import FRAMES, calibration_frames, renamed_lists, vendor_options
from ti_releases import Wheel, tools_release
from ti_session import COMPILER, CPU, RUNTIME
from ti_tools import INSTALL, continue_as, prepare_process, require_file, short_alias, step

from driverkit import Job, NullBuild, SetupError, importing, main
from driverkit.device import Device
from driverkit.own_program import run_own_program

# A subgraph has 32 slots for inputs and 32 for outputs, but calibration keeps its values for only 16 inputs.
PORT_SLOTS, CALIBRATION_SLOTS = 32, 16
VARDIM = "TIDL_RT_ONNX_VARDIM"

Frames = List[Dict[str, Any]]


class Tidl(NamedTuple):
    ort: Any
    wheel: Wheel
    tools: str
    options: Dict[str, str]
    board: Optional[Device]


def locate(job: Job) -> Tidl:
    tools = prepare_process(job)
    ort = import_onnxruntime()
    require_file(tools, "tidl_model_import_onnx.so")
    wheel, release, soc = Wheel(ort.__version__), tools_release(job, tools), os.environ.get("SOC")
    details = (" for " + soc if soc else "") + (", tools " + release.number() if release else "")
    job.version("onnxruntime-tidl " + wheel.version + details)
    partial = job.options.get("advanced_options:partial_init_during_compile", "0") != "0"
    if partial and not (job.compile_only or job.run_cmd or job.device or job.locate_only):
        raise SetupError(
            "host emulation does not work after partial_init_during_compile: add --stop-after compile.",
            usage=True,
        )
    options = vendor_options(job, wheel.is_8_6)
    os.environ.update(runtime_variables(job))
    device = board.connect(job, wheel, release) if job.device and not job.compile_only else None
    return Tidl(ort, wheel, tools, options, device)


def import_onnxruntime() -> Any:
    with importing("onnxruntime", INSTALL):
        import onnxruntime as ort
    if COMPILER not in ort.get_available_providers():
        raise SetupError(
            "the onnxruntime {} in {} has no {}: it is upstream's, not TI's. Name the interpreter of TI's "
            "environment with --python. If this is that one, upstream shadows TI's wheel: run `pip uninstall "
            "onnxruntime onnxruntime_tidl` and install TI's onnxruntime_tidl wheel again.".format(
                ort.__version__, os.path.dirname(ort.__file__), COMPILER
            )
        )
    return ort


def runtime_variables(job: Job) -> Dict[str, str]:
    """The option wins over the user's environment. Either holds on a board too."""
    value = job.options.get(VARDIM, os.environ.get(VARDIM))
    return {} if value is None else {VARDIM: value}


def run(job: Job, tidl: Tidl) -> None:
    if step() == "run":
        run_on_host(job, tidl)
        return
    source = subgraph_names.prepare_source(job, tidl.wheel)
    frames, long_names = calibration_frames(job), step() == "long-names"
    if not step() and subgraph_names.may_overflow(job, tidl.wheel, source):
        continue_as(try_short_names(job, tidl, source, frames))
    session = parse(job, tidl, source, frames, long_names)
    calibrate(job, session, frames, long_names)
    # TIDL frees the subgraphs with the session, and a crash there is no failure of the compile.
    with job.aside("teardown"):
        del session
    if tidl.board:
        job.stage("run")
        results = board.infer(job, tidl.board, source.path, tidl.options, level(job), runtime_variables(job))
        for result in results:
            save_outputs(job, result)
        if job.run_cmd:
            subgraph_names.restore_output_names(job)
    elif not job.compile_only:
        continue_as("run")


def try_short_names(job: Job, tidl: Tidl, source: Source, frames: Frames) -> str:
    """Return the step that compiles the model under its own names.

    An overflow is a bare segfault like any other. A crash with short names is the graph's doing, and one that
    needs the long names gets a stage name of its own.
    """
    print("[driver] these tensor names may overflow a buffer in TIDL, so short ones are tried first")
    session = parse(job, tidl, subgraph_names.with_short_names(job, source), frames)
    is_whole = ti_artifacts.subgraph_sizes() == [ti_artifacts.graph_size(job)]
    fits = is_whole and not subgraph_names.outputs_overflow(job, tidl.wheel, source)
    if not fits:
        calibrate(job, session, frames)
    with job.aside("teardown"):
        del session
    shutil.rmtree(ti_artifacts.FOLDER)
    return "own-names" if fits else "long-names"


def stage_name(job: Job, stage: str, most_inputs: int, long_names: bool) -> str:
    """The stage to report.

    A cut can cross one of TIDL's unchecked limits, and that crash must not pass for the original.
    """
    if long_names:
        return stage + " with long output names"
    if len(job.inputs) > most_inputs:
        return "{} with over {} inputs".format(stage, most_inputs)
    return "{} with over {} outputs".format(stage, PORT_SLOTS) if len(job.outputs) > PORT_SLOTS else stage


def parse(job: Job, tidl: Tidl, source: Source, frames: Frames, long_names: bool = False) -> Any:
    os.mkdir(ti_artifacts.FOLDER)
    job.stage(stage_name(job, "parse", PORT_SLOTS, long_names))
    options = dict(tidl.options, **renamed_lists(job, source.renames))
    options[FRAMES] = str(len(frames))
    session = open_session(job, tidl, source.path, COMPILER, options)
    sizes = ti_artifacts.subgraph_sizes()
    job.offloaded(
        sum(sizes), ti_artifacts.graph_size(job), len(sizes), ti_artifacts.cpu_nodes(source.renames)
    )
    return session


def calibrate(job: Job, session: Any, frames: Frames, long_names: bool = False) -> None:
    """The first run imports and the last one compiles. With too few, TIDL writes nothing and says nothing."""
    job.stage(stage_name(job, "calibrate", CALIBRATION_SLOTS, long_names))
    job.command(["session.run(None, frame)  # for each of {} calibration frames".format(len(frames))])
    for frame in frames:
        session.run(None, frame)
    subgraphs = len(ti_artifacts.subgraph_sizes())
    ti_artifacts.require_networks(subgraphs)
    ti_artifacts.require_memory_plans(job, subgraphs)


def run_on_host(job: Job, tidl: Tidl) -> None:
    job.stage("run")
    if job.run_cmd:
        run_own_program(job, ti_artifacts.FOLDER, subgraph_names.compiled_path())
        subgraph_names.restore_output_names(job)
        return
    session = open_session(job, tidl, subgraph_names.compiled_path(), RUNTIME, tidl.options)
    job.command(["session.run(None, inputs)"])
    for _ in job.inferences():
        save_outputs(job, session.run(None, job.feeds()))
    with job.aside("teardown"):
        del session


def save_outputs(job: Job, results: List[Any]) -> None:
    """TIDL pads an output to 4 or 6 dimensions. Axes of size 1 move no data, so the declared shape is restored."""
    outputs = {}
    for tensor, value in zip(job.outputs, results):
        padded = tensor.shape is not None and hasattr(value, "shape") and value.ndim > 0
        if padded and [n for n in value.shape if n != 1] == [n for n in tensor.shape or [] if n != 1]:
            value = value.reshape(tensor.shape)
        outputs[tensor.name] = value
    job.save_outputs(outputs)


def level(job: Job) -> str:
    return "ORT_ENABLE_ALL" if job.options["opt_level"] == "all" else "ORT_DISABLE_ALL"


def open_session(job: Job, tidl: Tidl, model: str, provider: str, options: Dict[str, str]) -> Any:
    call = "onnxruntime.InferenceSession({!r}, providers={}, provider_options=[{}, {{}}])  # {}"
    job.command([call.format(model, [provider, CPU], options, level(job))])
    os.makedirs("ti_temp", exist_ok=True)
    temporary = short_alias("ti_temp")
    # Releases that do not know the last two ignore them.
    folders = {
        "tidl_tools_path": tidl.tools,
        "artifacts_folder": os.path.abspath(ti_artifacts.FOLDER),
        "advanced_options:temp_buffer_dir": temporary,
        "advanced_options:nc_temp_info_dir": temporary,
    }
    try:
        return ti_session.open_session(tidl.ort, model, provider, dict(folders, **options), level(job))
    except ti_session.NotStarted as error:
        # The model may be why, so this is a failure. One that a trivial model shares is reported as setup.
        raise NullBuild(str(error)) from None


if __name__ == "__main__":
    main(locate, run)
