"""Running the converted model: on the host or on a device, with the SDK's runner or with `--run-cmd`."""

import glob
import os
import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from layout import Ports
from raw_files import INPUT_LIST, RESULTS, collect_outputs, write_inputs
from runtime_log import RuntimeLog, run_watched
from sdk import HOST, Sdk, script_step

from driverkit import Job, NullBuild, SetupError, ToolFailed
from driverkit.device import Device, Facts
from driverkit.own_program import filled

SYSTEM_DSP_FOLDERS = (
    "/system/lib/rfsa/adsp",
    "/system/vendor/lib/rfsa/adsp",
    "/vendor/lib/rfsa/adsp",
    "/vendor/dsp/cdsp",
    "/usr/lib/rfsa/adsp",
    "/dsp",
)


class Runner(NamedTuple):
    device: Optional[Device]
    target: str  # the SDK's folder of programs and libraries for that machine


class Launch(NamedTuple):
    argv: List[str]  # of the SDK's runner
    files: List[str]
    placeholders: Dict[str, str]

    def command(self, job: Job, **more: str) -> List[str]:
        return filled(job.run_cmd or [], dict(self.placeholders, **more)) or self.argv


def choose_runner(job: Job, sdk: Sdk) -> Runner:
    if not job.device:
        if job.settings.get("needs_device") and not (job.compile_only or job.run_cmd):
            raise SetupError(
                "{} runs only on a device. Add --device adb or --device ssh:HOST; or --stop-after compile, "
                "if it is the conversion that fails.".format(job.backend)
            )
        return Runner(None, HOST)
    if job.compile_only:
        return Runner(None, job.options.get("target", HOST))
    device = Device(job)
    programs = glob.glob(os.path.join(glob.escape(sdk.root), "bin", "*", _program(job)))
    targets = sorted(os.path.basename(os.path.dirname(program)) for program in programs)
    target = job.options.get("target") or _target_for(device.facts, targets)
    if target not in targets:
        raise SetupError(
            "this SDK has no {} for {}. Choose with --option target=NAME, from: {}.".format(
                _program(job), target or device.facts.android_abi or device.facts.machine, ", ".join(targets)
            )
        )
    return Runner(device, target)


def infer(
    job: Job,
    sdk: Sdk,
    runner: Runner,
    ports: Ports,
    argv: List[str],
    files: List[str],
    header: Sequence[str] = (),
) -> None:
    """Start the runner once. `argv` lacks the input list and the output folder; `files` has the converted model first.

    `header` starts the input list of the SDK's runner. The user's program may not know such lines.
    """
    job.stage("run")
    kept = {port.tensor.name for port in ports.outputs}
    job.outputs_dropped([tensor.name for tensor in job.outputs if tensor.name not in kept])
    # The SDK's runner infers once for each line of the list. The user's program may read only the first.
    count, inferences = (1, range(1)) if job.run_cmd else (job.repeat, job.inferences())
    data = write_inputs(job, ports, () if job.run_cmd else header, count)
    argv = [*argv, "--input_list", INPUT_LIST, "--output_dir", RESULTS]
    values = {
        "model": os.path.basename(files[0]),
        "input_list": INPUT_LIST,
        "outputs": RESULTS,
        "input_names": ",".join(port.name for port in ports.inputs),
        "output_names": ",".join(dict.fromkeys(port.name for port in ports.outputs)),
    }
    log = RuntimeLog()
    program = (job.run_cmd or argv)[0]
    try:
        if runner.device:
            _run_on_device(job, sdk, runner.device, runner.target, Launch(argv, [*files, *data], values), log)
        else:
            _run_on_host(job, sdk, Launch(argv, [], values), log)
    except ToolFailed as failure:
        log.check_runtime(job)
        if not 128 < failure.exit_status < 160:
            log.check_build(program)
        log.print_record()
        raise
    log.check_runtime(job, passed=True)
    if not collect_outputs(job, ports, inferences, count):
        log.check_build(program)
        # The user's program need not write its results as the vendor's does.
        if not job.run_cmd:
            log.print_record()
            raise NullBuild("{} exited with status 0 but did not write every output".format(program))
    # The runner is never allowed to fall back, so a run that ends well had every layer on the runtime named.
    if job.node_count and not (job.run_cmd or job.backend.endswith("-cpu")):
        job.offloaded(job.node_count, job.node_count)


def _run_on_host(job: Job, sdk: Sdk, launch: Launch, log: RuntimeLog) -> None:
    os.makedirs(RESULTS, exist_ok=True)
    if not job.run_cmd:
        sdk.require(launch.argv[0])
        script_step(job, launch.argv)
    argv = launch.command(job, workdir=os.getcwd(), libs=sdk.path("lib", HOST))
    run_watched(job, argv, sdk.environment(), log)


def _run_on_device(job: Job, sdk: Sdk, device: Device, target: str, launch: Launch, log: RuntimeLog) -> None:
    with device.session(watch=log.read):
        variables = _install(job, sdk, device, target)
        libraries = variables["LD_LIBRARY_PATH"]
        argv = launch.command(job, workdir=".", libs="../" + os.path.basename(libraries))
        argv = [device.program(argv[0]), *argv[1:]]
        device.run(argv, launch.files, RESULTS, variables, path=[libraries])


def _program(job: Job) -> str:
    return "{}-net-run".format(job.settings["family"])


def _target_for(facts: Facts, targets: List[str]) -> str:
    """The newest build of the kind that suits the device. Their suffixes change with every release."""
    if facts.android_abi:
        kinds = {"arm64-v8a": ["aarch64-android"], "armeabi-v7a": ["arm-android"]}.get(facts.android_abi, [])
    elif facts.machine == "aarch64":
        kinds = ["aarch64-oe-linux", "aarch64-ubuntu"][
            :: -1 if facts.distribution in ("ubuntu", "debian") else 1
        ]
    else:
        kinds = ["arm-oe-linux" if facts.machine.startswith("arm") else facts.machine + "-linux"]
    for kind in kinds:
        matching = [target for target in targets if target.startswith(kind)]
        if matching:
            return max(matching, key=lambda target: [int(part) for part in re.findall(r"\d+", target)])
    return ""


def _install(job: Job, sdk: Sdk, device: Device, target: str) -> Dict[str, str]:
    """Put the runner and its libraries on the device, and return the variables that find them."""
    program = sdk.path("bin", target, _program(job))
    variables = {"LD_LIBRARY_PATH": device.install([program, *_libraries(sdk.path("lib", target))])}
    if job.settings.get("hexagon"):
        # Every Hexagon version is installed, as the SoC picks its own. Each gets a folder, as their file
        # names overlap.
        lib = glob.escape(sdk.path("lib"))
        folders = sorted(glob.glob(lib + "/dsp") + glob.glob(lib + "/hexagon-v*/unsigned"))
        installed = [device.install(files) for files in map(_libraries, folders) if files]
        variables["ADSP_LIBRARY_PATH"] = ";".join([*installed, *SYSTEM_DSP_FOLDERS])
    return variables


def _libraries(folder: str) -> List[str]:
    return sorted(filter(os.path.isfile, glob.glob(glob.escape(folder) + "/*.so*")))
