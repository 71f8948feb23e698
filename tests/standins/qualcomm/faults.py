"""Planted faults, chosen by structure and never by name. They are this project's models of the reports."""

import os
import signal
import subprocess
import sys
import time

from tests.standins.android import system

LONGEST_GPU_SOFTMAX = 4096


def forum_cases(call, network, runtime, outputs):
    needed, ops = set(outputs), []
    for op in reversed(network["ops"]):
        if needed.intersection(op["outputs"]):
            needed.update(op["inputs"])
            ops.insert(0, op)
    if 3 in call.facts.forum_cases and runtime == "gpu":
        for number, op in enumerate(op for op in ops if op["type"] == "Softmax"):
            if op["length"] > LONGEST_GPU_SOFTMAX:
                _log(call, "[USER_ERROR:DNN_RUNTIME] GPU ERROR: 10021.")
                reject(call, "Softmax", number)
    pointwise = [op for op in ops if op["type"] == "Conv" and op["filter"][2:] == [1, 1]]
    if (
        1 in call.facts.forum_cases
        and runtime in ("gpu", "dsp")
        and any(op["filter"][0] == 1 for op in pointwise)
    ):
        crash(call, signal.SIGSEGV, offset=0x3F29C4)


def reject(call, op_type, number):
    """A null build."""
    sys.stdout.flush()
    invalid = "error_code=1002; error_message=Layer parameter value is invalid."
    reason = f"No backend could validate Op={op_type.lower()}_{number} Type={op_type} error code=3110"
    if call.tool.startswith("qnn"):
        sys.exit(f"[ ERROR ] {reason}\nGraph Prepare failure")
    place = f"error_component=Model Validation; line_no=652; thread_id={os.getpid() * 104729}"
    sys.exit(f"{invalid} {invalid} {reason}; {place}")


def crash(call, number, offset=0x1B40):
    if call.device and "android" in call.target:
        system.report_crash(call.device, number, call.tool, call.find("libSNPE.so"), offset)
    os.kill(os.getpid(), number)


def _log(call, text):
    """On Android the runtime logs to logcat alone."""
    if call.device and "android" in call.target:
        system.log(call.device, "main", os.getpid(), "E", "SNPE", [text])
    else:
        print(text)


def _hang(call):
    """With a child, which has to be killed too."""
    child = subprocess.Popen(["sleep", "300"])
    call.record(hanging=[os.getpid(), child.pid])
    _log(call, "waiting for the accelerator")
    time.sleep(300)


def _last_words(call):
    """They stay in the buffer unless stdout is a terminal."""
    print("about to run the last layer")
    crash(call, signal.SIGSEGV)


ACTIONS = {
    "segfault": lambda call: crash(call, signal.SIGSEGV),
    "abort": lambda call: crash(call, signal.SIGABRT),
    "last words": _last_words,
    "hang": _hang,
    "reboot": lambda call: system.reboot(call.device),
    "exit 0": lambda call: sys.exit(0),
    "exit 1": lambda call: sys.exit(1),
    "exit 255": lambda call: sys.exit(255),
    "dsp crash": lambda call: sys.exit(
        "error_code=911; error_message=DSP runtime has crashed. error_component=Dsp"
    ),
    "empty outputs": lambda call: None,
}


def planted(call, network):
    types = {op["type"] for op in network["ops"]}
    return next((f["does"] for f in call.faults if f["op"] in types and call.tool.endswith(f["tool"])), None)


def strike(call, network):
    if does := planted(call, network):
        ACTIONS[does](call)
