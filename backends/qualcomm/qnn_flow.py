"""The QNN flow: convert to a DLC or a model library, prepare an HTP context, and run qnn-net-run."""

import json
import os
import re
import shutil
from typing import Any, Dict, List, NamedTuple

import dlc
from converted import read_net_json
from layout import Ports, find_ports
from raw_files import write_calibration
from runner import Runner, infer
from sdk import HOST, Sdk, script_step
from source_model import QNN_NAME, Source, prepare_source
from user_flags import falls_back_to_float, flags_of, split_requests

from driverkit import Job, SetupError

DLC_LOADER = "libQnnModelDlc.so"
# The converters name the graph after the file that they write.
GRAPH = "model"
CONTEXT = "context.bin"


class Built(NamedTuple):
    ports: Ports
    load_flags: List[str]  # how the tools are told to load it
    file: str


def check(job: Job, sdk: Sdk) -> str:
    """Refuse options that cannot take effect, and name the converter."""
    if job.options.get("quantizer_args") and not dlc.wants_quantization(job):
        raise SetupError("quantizer_args has no effect without --option quantize=yes.", usage=True)
    if job.options["converter"] == "snpe-onnx-to-dlc":
        raise SetupError("QNN's converters are qairt-converter and qnn-onnx-converter.", usage=True)
    _htp_settings(job)
    sdk.require(_converter(job, sdk))
    return _converter(job, sdk)


def run(job: Job, sdk: Sdk, runner: Runner) -> None:
    source = prepare_source(job, QNN_NAME)
    configs = _write_htp_config(job)
    backend = ["--backend", job.settings["library"], *(["--config_file", configs[0]] if configs else [])]
    # A context is made for one SoC. Unless the user names it, a device prepares its own graph.
    offline = job.settings.get("hexagon") and (
        not runner.device or "htp_config" in job.options or "prepare_args" in job.options
    )
    if _converter(job, sdk) == "qairt-converter":
        built = _build_dlc(job, sdk, source)
    else:
        built = _build_library(job, sdk, source, HOST if offline else runner.target)
    runner_flags, for_runner = split_requests(flags_of(job, "runner_args", source.renames))
    prepare_flags, for_preparer = split_requests(flags_of(job, "prepare_args", source.renames))
    # A context's outputs are fixed when it is made, so the request goes to the tool that composes the graph.
    request = _request(built.ports, [*for_runner, *for_preparer])
    built = built._replace(load_flags=built.load_flags + request)
    if offline:
        job.stage("prepare")
        argv = ["qnn-context-binary-generator", *backend, *built.load_flags, "--binary_file", "context"]
        sdk.make(job, CONTEXT, [*argv, "--output_dir", ".", *prepare_flags])
        built = Built(built.ports, ["--retrieve_context", CONTEXT], CONTEXT)
    if not job.compile_only:
        argv = ["qnn-net-run", *backend, *built.load_flags, *runner_flags]
        infer(job, sdk, runner, built.ports, argv, [built.file, *configs])


def _request(ports: Ports, wanted: List[str]) -> List[str]:
    """The flag for those of the user's inner tensors that the converted model has, by its names for them."""
    names = []
    for name in wanted:
        # qnn-onnx-converter replaces other characters with underscores, one by one or a run at a time.
        plain = [re.sub(r"^(?=\d)", "_", re.sub(unfit, "_", name)) for unfit in (r"\W+", r"\W")]
        names += [spelling for spelling in [name, *plain] if ports.may_have(spelling)][:1]
    inner = [name for name in dict.fromkeys(names) if all(name != port.name for port in ports.outputs)]
    return ["--set_output_tensors", "{}:{}".format(GRAPH, ",".join(inner))] if inner else []


def _converter(job: Job, sdk: Sdk) -> str:
    chosen: str = job.options["converter"]
    if chosen != "auto":
        return chosen
    # A DLC needs neither clang nor the Android NDK.
    takes_dlc = sdk.has("qairt-converter") and os.path.exists(sdk.path("lib", HOST, DLC_LOADER))
    return "qairt-converter" if takes_dlc else "qnn-onnx-converter"


def _build_dlc(job: Job, sdk: Sdk, source: Source) -> Built:
    dlc.convert(job, sdk, source, "qairt-converter")
    ports, file = dlc.ports_of(job, sdk, source, "qairt-converter"), dlc.FLOAT
    if dlc.wants_quantization(job):
        file = dlc.quantize(job, sdk, source, ports, ["qairt-quantizer"])
    return Built(ports, ["--model", DLC_LOADER, "--dlc_path", file], file)


def _build_library(job: Job, sdk: Sdk, source: Source, target: str) -> Built:
    compiler = "ndk-build" if "android" in target else "clang++" if target == HOST else ""
    if compiler and not shutil.which(compiler):
        raise SetupError(
            "qnn-model-lib-generator needs {} on PATH to build for {}. Install it, or use --option "
            "converter=qairt-converter.".format(compiler, target)
        )
    ports = _convert_to_cpp(job, sdk, source)
    job.stage("build")
    weights = ["-b", GRAPH + ".bin"] if os.path.exists(GRAPH + ".bin") else []
    library = "lib{}.so".format(GRAPH)
    product = os.path.join("libs", target, library)
    argv = [
        "qnn-model-lib-generator",
        "-c",
        GRAPH + ".cpp",
        *weights,
        "-t",
        target,
        "-l",
        GRAPH,
        "-o",
        "libs",
    ]
    sdk.make(job, product, argv)
    os.rename(product, library)
    script_step(job, ["mv", product, library])
    return Built(ports, ["--model", "./" + library], library)


def _convert_to_cpp(job: Job, sdk: Sdk, source: Source) -> Ports:
    """This converter also quantizes, so it reads samples before it has said in which layout it wants them."""
    job.stage("convert")
    converter = "qnn-onnx-converter"
    calibrates = dlc.wants_quantization(job) and not falls_back_to_float(job)

    def convert(assumed: Ports) -> Ports:
        argv = [
            converter,
            "--input_network",
            source.path,
            "--output_path",
            GRAPH + ".cpp",
            *source.converter_flags,
        ]
        if calibrates:
            argv += ["--input_list", write_calibration(job, assumed)]
        argv += flags_of(job, "quantizer_args", source.renames)
        sdk.make(job, GRAPH + ".cpp", argv)
        return find_ports(job, sdk, source, converter, read_net_json(GRAPH + "_net.json"))

    assumed = find_ports(job, sdk, source, converter, {})
    found = convert(assumed)
    misled = [port.order for port in found.inputs] != [port.order for port in assumed.inputs]
    return convert(found) if misled and calibrates else found


def _htp_settings(job: Job) -> Dict[str, Any]:
    """The user's HTP settings, aimed at this graph, with float16 on for a model that is not quantized."""
    settings: Dict[str, Any] = {}
    try:
        if "htp_config" in job.options:
            with open(job.options["htp_config"], encoding="utf-8") as file:
                settings = json.load(file)
        if "backend_extensions" in settings:
            raise ValueError("it only points to the settings; give the file in its config_file_path")
        if job.settings.get("hexagon") and not dlc.wants_quantization(job):
            settings.setdefault("graphs", [{}])
        graphs = settings.get("graphs", [])
        for graph in [graphs] if isinstance(graphs, dict) else graphs:
            # Settings for a graph of another name are ignored without a word.
            graph["graph_names"] = [GRAPH]
            if not dlc.wants_quantization(job):
                graph.setdefault("fp16_relaxed_precision", 1)
    except (ValueError, TypeError, AttributeError) as error:
        raise SetupError(
            "htp_config is not a JSON file of HTP settings: {}.".format(error), usage=True
        ) from error
    return settings


def _write_htp_config(job: Job) -> List[str]:
    """Write the file for --config_file and the one that it points to, if there are any settings."""
    settings = _htp_settings(job)
    if not settings:
        return []
    pointer = {"shared_library_path": "libQnnHtpNetRunExtensions.so", "config_file_path": "htp_settings.json"}
    contents = [("htp_extensions.json", {"backend_extensions": pointer}), ("htp_settings.json", settings)]
    for name, content in contents:
        with open(name, "w", encoding="utf-8") as file:
            json.dump(content, file)
        job.share(name)
    return [name for name, _ in contents]
