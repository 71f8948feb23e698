"""The toolchain of the benchmark: a compiler with a planted fault, or a real program under observation.

    python toolchain.py --fault NAME [--trace FILE] [--delay SECONDS] [--seed N] MODEL [INPUTS.npz]
    python toolchain.py --real COMMAND --status N [--regex TEXT] [--trace FILE] MODEL [INPUTS.npz]

Either way it appends one line to the trace, then ends as the toolchain would: by a real signal for a crash.
"""

import argparse
import importlib.util
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

if __name__ == "__main__":
    # `import onnx` costs several times all the rest of a run. An empty package in its place still
    # lets the protobuf classes and the native checker be imported, and they are all that is used.
    if package := importlib.util.find_spec("onnx"):
        sys.modules["onnx"] = importlib.util.module_from_spec(package)
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from scripts.benchmark import trace
from scripts.benchmark.faults import lookup
from scripts.benchmark.trace import Verdict
from scripts.benchmark.view import View


def _planted(view: View, arguments: argparse.Namespace) -> tuple[Verdict, int]:
    print(f"npuc 1.0: compiling {len(view.nodes)} layers")
    fault = lookup(arguments.fault)
    # One draw for each run of a seed, whatever the model: a retry is a new draw, as with a real race.
    lucky = fault.rate < 1 and arguments.seed is not None and _draw(arguments) >= fault.rate
    for verdict, each in ((Verdict.OTHER, fault.decoy), (Verdict.TARGET, fault)):
        if each and not lucky and (culprit := each.find(view)):
            if each.message:
                print(each.message.format(node=culprit.name or culprit.output[0]), file=sys.stderr)
            return verdict, each.status
    print("npuc 1.0: done")
    return Verdict.PASS, 0


def _draw(arguments: argparse.Namespace) -> float:
    return random.Random(f"{arguments.seed}:{len(trace.read(arguments.trace))}").random()


def _real(view: View, arguments: argparse.Namespace) -> tuple[Verdict, int, float]:
    """The last is the seconds that the program itself took."""
    # A converter may write beside the model, so it gets a copy.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(arguments.model, Path(folder, "model.onnx"))
        for weights in view.external_files():
            shutil.copyfile(weights, Path(folder, weights.name))
        inputs = [str(arguments.inputs.absolute())] if arguments.inputs else []
        start = time.monotonic()
        done = subprocess.run(
            [*shlex.split(arguments.real), "model.onnx", *inputs],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        seconds = time.monotonic() - start
    print(done.stdout, end="")
    if done.returncode == arguments.status and re.search(arguments.regex, done.stdout):
        return Verdict.TARGET, done.returncode, seconds
    return Verdict.OTHER if done.returncode else Verdict.PASS, done.returncode, seconds


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="?")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--fault", help="a name from faults.py, or a chain of operators such as Conv,Relu")
    kind.add_argument("--real", help="a real toolchain's command, which gets MODEL and INPUTS appended")
    parser.add_argument("--status", type=int, help="how the real failure ends: a status, or minus a signal")
    parser.add_argument("--regex", default="", help="what the real failure prints")
    parser.add_argument("--trace", type=Path, default=Path(os.devnull))
    parser.add_argument("--delay", type=float, default=0.0, help="seconds to add to every run")
    parser.add_argument("--seed", type=int, help="without one, a flaky fault strikes every time")
    return parser.parse_args()


def main() -> int:
    # Start-up is all computing, so the processor time so far says when the process began.
    start = time.monotonic() - time.process_time()
    arguments = _parse()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    view = View(arguments.model, arguments.inputs)
    time.sleep(arguments.delay)
    seconds = 0.0
    try:
        verdict, status, seconds = (
            _real(view, arguments) if arguments.real else (*_planted(view, arguments), 0.0)
        )
    except Exception as error:  # A model that cannot be inferred or run is still a run, and not a pass.
        print(f"ERROR: cannot read the model: {error}", file=sys.stderr)
        verdict, status = Verdict.OTHER, 2
    size, check, end = view.bytes(), view.check(), time.monotonic()
    observing = end - start - seconds if seconds else 0.0
    trace.append(arguments.trace, trace.Run(len(view.nodes), size, check, verdict, start, end, observing))
    if status < 0:
        signal.raise_signal(-status)
    return status


if __name__ == "__main__":
    # Tearing the interpreter down would fall outside the time in the trace, and be charged to the reducer.
    os._exit(main())
