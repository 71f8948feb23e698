"""SNPE: convert, quantize, prepare for HTP, and snpe-net-run."""

from typing import List, Tuple

import dlc
from layout import Ports
from runner import Runner, infer
from sdk import Sdk
from source_model import SNPE_NAME, Source, prepare_source
from user_flags import flags_of, request_outputs

from driverkit import Job, SetupError

PREPARER, PREPARED = "snpe-dlc-graph-prepare", "prepared.dlc"


def check(job: Job, sdk: Sdk) -> str:
    """Refuse options that cannot take effect, and name the converter."""
    if not dlc.wants_quantization(job):
        if job.settings.get("hta"):
            raise SetupError("the AIP runtime needs a quantized model: drop quantize=no.", usage=True)
        if job.options.get("quantizer_args"):
            raise SetupError("quantizer_args has no effect without --option quantize=yes.", usage=True)
    if (
        _prepares(job)
        and not sdk.has(PREPARER)
        and (job.options.get("prepare_args") or not dlc.wants_quantization(job))
    ):
        raise SetupError(
            "in SNPE {} the quantizer prepares for HTP: use htp_socs with quantizer_args, and leave "
            "quantization on.".format(sdk.version),
            usage=True,
        )
    if job.options["converter"] == "qnn-onnx-converter":
        raise SetupError("qnn-onnx-converter makes no DLC: use a qnn-* backend with it.", usage=True)
    sdk.require(_converter(job))
    return _converter(job)


def run(job: Job, sdk: Sdk, runner: Runner) -> None:
    converter = _converter(job)
    source = prepare_source(job, SNPE_NAME)
    dlc.convert(job, sdk, source, converter)
    runner_flags, outputs = request_outputs(flags_of(job, "runner_args", source.renames), source.outputs)
    prepare_flags, outputs = request_outputs(flags_of(job, "prepare_args", source.renames), outputs)
    # Left to itself, 1.x returns the last layer alone, and no release returns an output that a node reads.
    requested = ",".join(outputs)
    ports, container = dlc.ports_of(job, sdk, source, converter), dlc.FLOAT
    if dlc.wants_quantization(job):
        container = _quantize(job, sdk, source, ports, requested)
    if _prepares(job) and sdk.has(PREPARER):
        job.stage("prepare")
        argv = [
            PREPARER,
            "--input_dlc=" + container,
            "--output_dlc=" + PREPARED,
            "--set_output_tensors=" + requested,
        ]
        sdk.make(job, PREPARED, [*argv, *_socs(job), *prepare_flags])
        container = PREPARED
    if not job.compile_only:
        argv = [
            "snpe-net-run",
            "--container",
            container,
            *job.settings["runtime"],
            "--set_output_tensors",
            requested,
        ]
        infer(job, sdk, runner, ports, argv + runner_flags, [container])


def _converter(job: Job) -> str:
    return "qairt-converter" if job.options["converter"] == "qairt-converter" else "snpe-onnx-to-dlc"


def _prepares(job: Job) -> bool:
    return bool(job.options.get("htp_socs") or job.options.get("prepare_args"))


def _socs(job: Job) -> List[str]:
    return ["--htp_socs=" + job.options["htp_socs"]] if job.options.get("htp_socs") else []


def _quantize(job: Job, sdk: Sdk, source: Source, ports: Ports, requested: str) -> str:
    if job.options["converter"] == "qairt-converter":
        return dlc.quantize(job, sdk, source, ports, ["qairt-quantizer"])
    flags = ["--override_params"] if "quantization_overrides" in job.options else []
    header: Tuple[str, ...] = ()
    hardware = ["--enable_hta"] if job.settings.get("hta") and sdk.is_snpe1 else []
    if _prepares(job) and not sdk.has(PREPARER):
        hardware += ["--enable_htp", *_socs(job)]
        header = ("%" + requested.replace(",", " "),)
    # Where snpe-dlc-quant exists, snpe-dlc-quantize is a script around it that exits 0 when it crashes.
    tool = "snpe-dlc-quant" if sdk.has("snpe-dlc-quant") and not hardware else "snpe-dlc-quantize"
    return dlc.quantize(job, sdk, source, ports, [tool, *hardware, *flags], header)
