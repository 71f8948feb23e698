"""`--produces`: the model that a command has written is loaded, and with `--compare` run, by onnxruntime."""

import sys
import threading
from dataclasses import replace
from pathlib import Path

from bisect_nn.failure import events
from bisect_nn.failure.events import Event
from bisect_nn.graph.candidate import Candidate
from bisect_nn.sandbox import Command, Finished, Sandbox
from bisect_nn.sandbox.client import own_environment
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.files import INPUTS, OUTPUTS

CHECKER = Path(__file__).parents[1] / "check_product.py"
_STAGE = "load the result"


def check_arguments(config: Config, model: Candidate) -> list[str]:
    """What the checker is given, in the run's folder."""
    comparing = [INPUTS, OUTPUTS, *model.index.outputs] if config.compares else []
    return [str(config.produces).replace("{workdir}", "."), *comparing]


def check_product(
    config: Config,
    model: Candidate,
    sandbox: Sandbox,
    tool: Command,
    done: Finished,
    cancel: threading.Event | None,
) -> tuple[Finished, list[Event]]:
    """`done` is how the command `tool` ended. The result stands for both programs, with the check's events."""
    # The checker's own folder must not be on its path, where its neighbours would hide other modules.
    argv = [sys.executable, "-c", CHECKER.read_text("utf-8"), *check_arguments(config, model)]
    variables = {**own_environment(), "ORT_DISABLE_TELEMETRY": "1", "PYTHONFAULTHANDLER": "1"}
    checked = sandbox.run(Command(argv, tool.cwd, variables, tool.timeout, tool.memory), cancel)
    both = replace(
        checked,
        log=done.log + checked.log,
        seconds=done.seconds + checked.seconds,
        orphan_signals=done.orphan_signals,
    )
    if checked.status == 0:
        return both, []
    if not (model.runs_on_reference if config.compares else model.loads_on_reference):
        return both, [
            events.Undecided(
                "onnxruntime cannot take the model as it was given, so nor need it take the result"
            )
        ]
    return both, [events.Stage(_STAGE)]
