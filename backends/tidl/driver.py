"""Compile a model with onnxruntime-tidl, calibrate it, and run it in host emulation."""

import os
import shutil
import sys
from typing import Any, Dict, NamedTuple

import output_names
import ti_artifacts
from ti_options import FRAMES, calibration_frames, vendor_options
from ti_tools import INSTALL, continue_as, plain_path, prepare_process, step

from driverkit import Job, NullBuild, SetupError, main
from driverkit.own_program import run_own_program

COMPILER, RUNTIME, CPU = "TIDLCompilationProvider", "TIDLExecutionProvider", "CPUExecutionProvider"
MOST_INPUTS = 32


class Tidl(NamedTuple):
    ort: Any
    tools: str
    options: Dict[str, str]
    joins_output_names: bool


def locate(job: Job) -> Tidl:
    tools = prepare_process(job)
    try:
        import onnxruntime as ort
    except ImportError as error:
        raise SetupError(
            "{} cannot import onnxruntime ({}). {}".format(sys.executable, error, INSTALL)
        ) from error
    if COMPILER not in ort.get_available_providers():
        raise SetupError(
            "the onnxruntime {} in {} has no {}: it is upstream's, not TI's. Name the interpreter of TI's "
            "environment with --python. If this is that one, upstream shadows TI's wheel: run `pip uninstall "
            "onnxruntime onnxruntime_tidl` and install TI's onnxruntime_tidl wheel again.".format(
                ort.__version__, os.path.dirname(ort.__file__), COMPILER
            )
        )
    if not os.path.isfile(os.path.join(tools, "tidl_model_import_onnx.so")):
        raise SetupError("{} has no tidl_model_import_onnx.so. {}".format(tools, INSTALL))
    soc = os.environ.get("SOC")
    job.version("onnxruntime-tidl " + ort.__version__ + (" for " + soc if soc else ""))
    partial = job.options.get("advanced_options:partial_init_during_compile", "0") != "0"
    if partial and not (job.compile_only or job.run_cmd or job.locate_only):
        raise SetupError(
            "host emulation does not work after partial_init_during_compile: add --stop-after compile.",
            usage=True,
        )
    release = tuple(int(part) for part in ort.__version__.split(".")[:2])
    # 8.6 is the last release on Python 3.6, and 9.2 the last that may join names; its wheel is 1.14.
    return Tidl(ort, tools, vendor_options(job, is_8_6=sys.version_info < (3, 7)), release < (1, 15))


def run(job: Job, tidl: Tidl) -> None:
    if step() == "run":
        infer(job, tidl)
        return
    if step() == "long-names":
        shutil.rmtree(ti_artifacts.FOLDER)
        compile_model(job, tidl, "model.onnx", remark=" with long output names")
    elif tidl.joins_output_names and output_names.may_overflow(job):
        # An overflow is a bare segfault like any other. So compile with short names first: a crash then is
        # the graph's doing, and a crash in the second compile, under its own stage name, is the names'.
        print("[driver] these output names may overflow a buffer in TIDL, so short ones are tried first")
        renamed = output_names.write_with_short_names("model.onnx", "short_names.onnx")
        for key, names in job.options.items():
            if isinstance(names, list) and names:
                tidl.options[key] = ", ".join(renamed.get(name) or name for name in names)
        compile_model(job, tidl, "short_names.onnx")
        continue_as("long-names")
    else:
        # Past this limit too, a crash may be the cut's doing and must not pass for the original failure.
        crowded = len(job.inputs) > MOST_INPUTS
        compile_model(job, tidl, "model.onnx", remark=" with over 32 inputs" if crowded else "")
    if not job.compile_only:
        continue_as("run")


def compile_model(job: Job, tidl: Tidl, model: str, remark: str = "") -> None:
    frames = calibration_frames(job)
    os.mkdir(ti_artifacts.FOLDER)
    job.stage("parse" + remark)
    session = open_session(job, tidl, model, COMPILER, dict(tidl.options, **{FRAMES: str(len(frames))}))
    sizes = ti_artifacts.subgraph_sizes()
    job.offloaded(sum(sizes), ti_artifacts.graph_size(job))
    # The first run imports and the last one compiles. With too few, TIDL writes nothing and says nothing.
    job.stage("calibrate" + remark)
    job.command(["session.run(None, frame)  # for each of {} calibration frames".format(len(frames))])
    for frame in frames:
        session.run(None, frame)
    ti_artifacts.require_networks(len(sizes))
    ti_artifacts.require_memory_plans(job, len(sizes))


def infer(job: Job, tidl: Tidl) -> None:
    job.stage("run")
    if job.run_cmd:
        run_own_program(job, ti_artifacts.FOLDER)
        return
    session = open_session(job, tidl, "model.onnx", RUNTIME, tidl.options)
    job.command(["session.run(None, inputs)"])
    names = [tensor.name for tensor in job.outputs]
    job.save_outputs(dict(zip(names, session.run(None, job.feeds()))))


def open_session(job: Job, tidl: Tidl, model: str, provider: str, options: Dict[str, str]) -> Any:
    settings = tidl.ort.SessionOptions()
    level = "ORT_ENABLE_ALL" if job.options["opt_level"] == "all" else "ORT_DISABLE_ALL"
    settings.graph_optimization_level = getattr(tidl.ort.GraphOptimizationLevel, level)
    call = "onnxruntime.InferenceSession({!r}, providers={}, provider_options=[{}, {{}}])  # {}"
    job.command([call.format(model, [provider, CPU], options, level)])
    os.makedirs("ti_temp", exist_ok=True)
    # Releases that do not know the last two ignore them.
    folders = {
        "tidl_tools_path": plain_path(tidl.tools),
        "artifacts_folder": plain_path(ti_artifacts.FOLDER),
        "advanced_options:temp_buffer_dir": plain_path("ti_temp", longest=64),
        "advanced_options:nc_temp_info_dir": plain_path("ti_temp", longest=64),
    }
    session = tidl.ort.InferenceSession(
        model,
        sess_options=settings,
        providers=[provider, CPU],
        provider_options=[dict(folders, **options), {}],
    )
    if provider not in session.get_providers():
        # The model may be why, so this is a failure. One that a trivial model shares is reported as setup.
        raise NullBuild("{} did not start, and onnxruntime fell back to the CPU".format(provider))
    session.disable_fallback()
    return session


if __name__ == "__main__":
    main(locate, run)
