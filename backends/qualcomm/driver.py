"""Convert, quantize and run a model with Qualcomm's command-line tools: SNPE 1.x and 2.x, QAIRT and QNN."""

import importlib.util
import sys
from typing import Tuple

import qnn_flow
import snpe_flow
from converter_setup import check_converter_starts, python_advice
from runner import Runner, choose_runner
from sdk import Sdk, find_sdk, start_script
from user_flags import check_flags

from driverkit import Job, SetupError, main


def locate(job: Job) -> Tuple[Sdk, Runner]:
    is_snpe = job.settings["family"] == "snpe"
    check_flags(job)
    sdk = find_sdk(job.settings["family"])
    job.version("{} {}".format("SNPE" if is_snpe else "QNN", sdk.version))
    if not importlib.util.find_spec("numpy"):
        raise SetupError("{} has no numpy. {}".format(sys.executable, python_advice(sdk)))
    converter = snpe_flow.check(job, sdk) if is_snpe else qnn_flow.check(job, sdk)
    if job.locate_only:
        check_converter_starts(sdk, converter)
    return sdk, choose_runner(job, sdk)


def run(job: Job, toolchain: Tuple[Sdk, Runner]) -> None:
    start_script(job)
    (snpe_flow.run if job.settings["family"] == "snpe" else qnn_flow.run)(job, *toolchain)


if __name__ == "__main__":
    main(locate, run)
