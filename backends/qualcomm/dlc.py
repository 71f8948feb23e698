"""Convert ONNX to a float or quantized DLC, which both SNPE and QNN can run."""

from typing import List, Sequence

from converted import read_dlc
from layout import Ports, find_ports
from raw_files import write_calibration
from sdk import Sdk
from source_model import Source
from user_flags import falls_back_to_float, flags_of

from driverkit import Job

FLOAT, QUANTIZED = "model.dlc", "quantized.dlc"


def wants_quantization(job: Job) -> bool:
    choice: str = job.options["quantize"]
    return choice == "yes" or (choice == "auto" and bool(job.settings.get("hexagon")))


def convert(job: Job, sdk: Sdk, source: Source, converter: str) -> None:
    job.stage("convert")
    argv = [converter, "--input_network", source.path, "--output_path", FLOAT, *source.converter_flags]
    sdk.make(job, FLOAT, argv)


def ports_of(job: Job, sdk: Sdk, source: Source, converter: str) -> Ports:
    return find_ports(job, sdk, source, converter, read_dlc(sdk, FLOAT))


def quantize(
    job: Job, sdk: Sdk, source: Source, ports: Ports, tool: List[str], header: Sequence[str] = ()
) -> str:
    """`tool` is the quantizer with the backend's own flags, and `header` starts its input list."""
    job.stage("quantize")
    samples = [] if falls_back_to_float(job) else ["--input_list=" + write_calibration(job, ports, header)]
    argv = [tool[0], "--input_dlc=" + FLOAT, *samples, "--output_dlc=" + QUANTIZED, *tool[1:]]
    sdk.make(job, QUANTIZED, argv + flags_of(job, "quantizer_args", source.renames))
    job.share(QUANTIZED, "the quantized model that the later tools saw")
    return QUANTIZED
