"""A toolchain that starts in milliseconds: it looks for op types in the model's bytes, and fails as told."""

import json
import os
import signal
import sys
import time
from pathlib import Path


def emit(event, **facts):
    with open("events.jsonl", "a") as file:
        file.write(json.dumps({"event": event, **facts}) + "\n")


def stop(event, message):
    emit(event, message=message)
    sys.exit(1)


sdk, device = Path(os.environ["TOY_SDK"]), os.environ.get("NNBISECT_DEVICE", "")
release = json.loads((sdk / "release.json").read_text())
request = json.loads(Path("request.json").read_text())
emit("version", text="toy " + release["version"])
if release.get("broken") or (sdk / f"dead-{device}").exists():
    stop("setup_error", "the toy licence has expired")
if not request.get("locate_only"):
    emit("stage", name="compile")
    model, total = Path("model.onnx").read_bytes(), request["node_count"]

    def has(op):
        return b'"' + bytes([len(op)]) + op.encode() in model

    with open(sdk / "calls", "a") as calls:
        print(json.dumps({"trivial": b"trivial" in model, "nodes": total, "device": device}), file=calls)
    if model[1] > release.get("max_ir", 99):
        sys.exit("error: unsupported IR version")
    for ops, action in release.get("faults", {}).items():
        if not all(map(has, ops.split())):
            continue
        if action == "flaky":
            marker = sdk / "odd"
            action = "pass" if marker.exists() else "segv"
            marker.unlink() if marker.exists() else marker.touch()
        if action == "segv":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif action == "wait" and (sdk / "hold").exists():
            (sdk / "who").write_text(os.environ.get("TOY_WORKER", ""))
            (sdk / "who").replace(sdk / "waiting")
            while (sdk / "hold").exists():
                time.sleep(0.02)
        elif action == "unplug":
            (sdk / f"dead-{device}").touch()
            stop("setup_error", "the toy licence has expired")
        elif action == "undecided":
            stop("undecided", "no answer")
        elif action.startswith("error"):
            sys.exit(action)
    left = list(filter(has, release.get("on_cpu", [])))
    count, reasons = max(total - len(left), 0), release.get("reasons")
    cpu = [{"name": "", "op_type": op, "reason": reasons.get(op, "")} for op in left] if reasons else []
    emit("offloaded", count=count, total=total, partitions=release.get("partitions"), cpu=cpu)
    if not count:
        stop("undecided", "not exercised")
emit("finished")
