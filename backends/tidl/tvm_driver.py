"""Compile a model with TI's TVM, and run it in host emulation."""

import importlib
import os
import re
from typing import Any, Dict, List, NamedTuple

import ti_artifacts
import tvm_runtimes
from ti_options import FRAMES, calibration_frames, vendor_options
from ti_releases import on_python_3_6
from ti_tools import INSTALL, continue_as, prepare_process, require_file, step
from tvm_import import import_status

from driverkit import Job, NullBuild, SetupError, importing, main
from driverkit.own_program import run_own_program

ADVANCED = "advanced_options:"
# With either in the environment, TVM skips the import and takes the artifacts of an earlier compile.
REUSE_VARIABLES = ("REUSE_TIDL_ARTIFACTS", "TIDL_REBUILD_ONLY")


class Tvm(NamedTuple):
    # tvm.relay.backend.contrib.tidl, or from 11.2 on tvm.contrib.tidl.compile
    entry: Any
    tools: str
    platform: str
    options: Dict[str, str]

    @property
    def has_one_call(self) -> bool:
        return not hasattr(self.entry, "TIDLCompiler")

    def folders(self) -> Dict[str, str]:
        return {"tidl_tools_path": self.tools, "artifacts_folder": os.path.abspath(ti_artifacts.FOLDER)}


def locate(job: Job) -> Tvm:
    tools = prepare_process(job)
    with importing("tvm", INSTALL):
        import tvm
    entry = find_entry(tvm)
    require_file(tools, "tidl_model_import_relay.so")
    release = tuple(int(part) for part in tvm.__version__.split(".")[:2])
    platform = job.options.get("platform") or ("J7" if release < (0, 10) else os.environ.get("SOC"))
    if not platform:
        raise SetupError("SOC is not set. Set it to your chip, such as am68pa, as TI's setup.sh does.")
    job.version("TI tvm {} for {}".format(tvm.__version__, platform))
    found = Tvm(entry, tools, platform, vendor_options(job, is_8_6=on_python_3_6()))
    if not (found.has_one_call or job.compile_only or job.run_cmd or job.locate_only):
        tvm_runtimes.import_dlr()
    return found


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


def run(job: Job, tvm: Tvm) -> None:
    if step() == "run":
        infer(job, tvm)
        return
    os.mkdir(ti_artifacts.FOLDER)
    for variable in REUSE_VARIABLES:
        os.environ.pop(variable, None)
    (compile_in_one_call if tvm.has_one_call else compile_with_relay)(job, tvm)
    if not job.compile_only:
        continue_as("run")


def input_shapes(job: Job) -> Dict[str, List[int]]:
    return {name: list(value.shape) for name, value in job.feeds().items()}


def typed(options: Dict[str, str]) -> Dict[str, Any]:
    """Unlike onnxruntime, TVM takes Python values."""

    def number_or_text(value: str) -> Any:
        if re.fullmatch(r"-?[0-9]+", value):
            return int(value)
        return float(value) if re.fullmatch(r"-?[0-9]*\.[0-9]+", value) else value

    # A list of names stays text, though a layer may be called 12. So does a version such as 10.1.
    return {
        key: value if key.endswith(("_list", "_name", "_version")) else number_or_text(value)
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
    compiler = tvm.entry.TIDLCompiler(tvm.platform, (7, 0), **tvm.folders(), **keywords)
    # It raises nothing: on any trouble it hands back the original graph, which then builds for the CPU.
    with import_status() as imported:
        module, status = compiler.enable(module, params, calibration_frames(job))
    if status < 0:
        raise NullBuild("TIDLCompiler.enable returned status {}".format(status))
    imported.require_offload(job)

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
    # Left out, this is 1: code generation for the C7x, which needs TI's C7000 compiler.
    options.setdefault(ADVANCED + "c7x_codegen", 0)
    # TVM reads the limit under this key, and TIDL under the other.
    options.setdefault("max_num_tidl_subgraphs", options["max_num_subgraphs"])
    job.command(["compile_model({!r}, False, True, {}, frames, ...)".format(tvm.platform, options)])
    options.update(tvm.folders())
    # It returns True whatever became of the import.
    with import_status() as imported:
        built = tvm.entry.compile_model(
            tvm.platform,
            False,
            True,
            options,
            frames,
            model_path=job.model,
            input_shape_dict=input_shapes(job),
        )
    if not built:
        raise NullBuild("compile_model returned False")
    imported.require_offload(job)


def infer(job: Job, tvm: Tvm) -> None:
    job.stage("run")
    if job.run_cmd:
        run_own_program(job, ti_artifacts.FOLDER)
        return
    for results in (tvm_runtimes.run_graph_executor if tvm.has_one_call else tvm_runtimes.run_dlr)(job):
        if len(results) != len(job.outputs):
            raise NullBuild("the compiled model did not return every output")
        job.save_outputs({tensor.name: value for tensor, value in zip(job.outputs, results)})


if __name__ == "__main__":
    main(locate, run)
