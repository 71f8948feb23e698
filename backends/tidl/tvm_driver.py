"""Compile a model with TI's TVM, and run it in host emulation with Neo-AI-DLR."""

import importlib
import os
import sys
import types
from typing import Any, Dict, List, NamedTuple

import ti_artifacts
from ti_options import FRAMES, calibration_frames, vendor_options
from ti_tools import INSTALL, continue_as, plain_path, prepare_process, step

from driverkit import Job, NullBuild, SetupError, Undecided, main
from driverkit.own_program import run_own_program

ADVANCED = "advanced_options:"
NOTHING_OFFLOADED = "not exercised: TVM offloaded no subgraph to TIDL"


class Tvm(NamedTuple):
    # tvm.relay.backend.contrib.tidl, or from 11.2 on tvm.contrib.tidl.compile
    entry: Any
    tools: str
    platform: str
    options: Dict[str, str]


def locate(job: Job) -> Tvm:
    tools = prepare_process(job)
    try:
        import tvm
    except ImportError as error:
        raise SetupError("{} cannot import tvm ({}). {}".format(sys.executable, error, INSTALL)) from error
    entry = find_entry(tvm)
    release = tuple(int(part) for part in tvm.__version__.split(".")[:2])
    platform = job.options.get("platform") or ("J7" if release < (0, 10) else os.environ.get("SOC"))
    if not platform:
        raise SetupError("SOC is not set. Set it to your chip, such as am68pa, as TI's setup.sh does.")
    job.version("TI tvm {} for {}".format(tvm.__version__, platform))
    if not (job.compile_only or job.run_cmd or job.locate_only):
        import_dlr()
    return Tvm(entry, tools, platform, vendor_options(job, is_8_6=sys.version_info < (3, 7)))


def find_entry(tvm: Any) -> Any:
    for module, name in [
        ("tvm.contrib.tidl.compile", "compile_model"),
        ("tvm.relay.backend.contrib.tidl", "TIDLCompiler"),
    ]:
        try:
            entry = importlib.import_module(module)
        except ImportError:
            continue
        if hasattr(entry, name):
            return entry
    raise SetupError(
        "the tvm {} in {} has no TIDL compiler: it is upstream's, not TI's. {}".format(
            tvm.__version__, os.path.dirname(tvm.__file__), INSTALL
        )
    )


def import_dlr() -> Any:
    # DLR's counter package reports each import and model load, and its opt-out writes into the installation.
    silent: Any = types.ModuleType("dlr.counter")
    silent.call_phone_home = silent.call_home_lite = lambda function: function
    for name in ("dlr.counter", "dlr.counter.phone_home", "dlr.counter.counter_mgr_lite"):
        sys.modules[name] = silent
    try:
        import dlr
    except ImportError as error:
        raise SetupError(
            "{} cannot import dlr ({}), which runs the compiled model. Install TI's dlr wheel. TIDL 11.2 has "
            "none: there, add --stop-after compile, or --run-cmd.".format(sys.executable, error)
        ) from error
    return dlr


def run(job: Job, tvm: Tvm) -> None:
    if step() == "run":
        infer(job)
        return
    os.mkdir(ti_artifacts.FOLDER)
    if hasattr(tvm.entry, "TIDLCompiler"):
        compile_with_relay(job, tvm)
    else:
        compile_in_one_call(job, tvm)
    if not job.compile_only:
        continue_as("run")


def input_shapes(job: Job) -> Dict[str, List[int]]:
    return {name: list(value.shape) for name, value in job.feeds().items()}


def typed(options: Dict[str, str]) -> Dict[str, Any]:
    """Unlike onnxruntime, TVM takes Python values."""
    return {
        key: int(value) if value.isdigit() and not key.endswith("_list") else value
        for key, value in options.items()
    }


def compile_with_relay(job: Job, tvm: Tvm) -> None:
    import onnx
    from tvm import relay

    job.stage("import")
    job.command(["relay.frontend.from_onnx(onnx.load('model.onnx'), shape={})".format(input_shapes(job))])
    module, params = relay.frontend.from_onnx(onnx.load(job.model), shape=input_shapes(job))

    job.stage("compile")
    options = typed(tvm.options)
    options.pop(FRAMES, None)
    keywords = {key: value for key, value in options.items() if not key.startswith(ADVANCED)}
    keywords["advanced_options"] = {
        key[len(ADVANCED) :]: value for key, value in options.items() if key.startswith(ADVANCED)
    }
    job.command(["tidl.TIDLCompiler({!r}, (7, 0), **{}).enable(...)".format(tvm.platform, keywords)])
    folders = {"tidl_tools_path": plain_path(tvm.tools), "artifacts_folder": plain_path(ti_artifacts.FOLDER)}
    compiler = tvm.entry.TIDLCompiler(tvm.platform, (7, 0), **folders, **keywords)
    # It raises nothing: on any trouble it hands back the original graph, which then builds for the CPU.
    module, status = compiler.enable(module, params, calibration_frames(job))
    if status == 0:
        raise Undecided(NOTHING_OFFLOADED)
    if status != 1:
        raise NullBuild("TIDLCompiler.enable returned status {}".format(status))
    ti_artifacts.require_memory_plans(job, max(1, ti_artifacts.imported_networks()))

    job.stage("build")
    job.command(["relay.build_module.build(mod, target='llvm', params=params)"])
    with tvm.entry.build_config(tidl_compiler=compiler):
        graph, library, params = relay.build_module.build(module, target="llvm", params=params)
    tvm.entry.remove_tidl_params(params)
    library.export_library(os.path.join(ti_artifacts.FOLDER, "deploy_lib.so"))
    with open(os.path.join(ti_artifacts.FOLDER, "deploy_graph.json"), "w", encoding="utf-8") as file:
        file.write(graph)
    with open(os.path.join(ti_artifacts.FOLDER, "deploy_params.params"), "wb") as binary:
        binary.write(relay.save_param_dict(params))


def compile_in_one_call(job: Job, tvm: Tvm) -> None:
    job.stage("compile")
    frames = calibration_frames(job)
    options = dict(typed(tvm.options), **{FRAMES: len(frames)})
    job.command(["compile_model({!r}, False, True, {}, frames, ...)".format(tvm.platform, options)])
    options.update(tidl_tools_path=plain_path(tvm.tools), artifacts_folder=plain_path(ti_artifacts.FOLDER))
    if not tvm.entry.compile_model(
        tvm.platform, False, True, options, frames, model_path=job.model, input_shape_dict=input_shapes(job)
    ):
        raise NullBuild("compile_model returned False")
    if not ti_artifacts.imported_networks():
        raise Undecided(NOTHING_OFFLOADED)
    ti_artifacts.require_memory_plans(job, ti_artifacts.imported_networks())


def infer(job: Job) -> None:
    job.stage("run")
    if job.run_cmd:
        run_own_program(job, ti_artifacts.FOLDER)
        return
    job.command(["dlr.DLRModel('artifacts', 'cpu').run(inputs)"])
    results = import_dlr().DLRModel(plain_path(ti_artifacts.FOLDER), "cpu").run(job.feeds())
    if len(results) != len(job.outputs):
        raise NullBuild("DLR did not return every output of the model")
    job.save_outputs({tensor.name: value for tensor, value in zip(job.outputs, results)})


if __name__ == "__main__":
    main(locate, run)
