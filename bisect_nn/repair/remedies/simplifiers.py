"""Simplify the model with onnxslim or onnxsim, whichever are installed beside nnbisect."""

import contextlib
import importlib.util
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil
from onnx import ModelProto

from bisect_nn.errors import InputError
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.io.load import load_model
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import RANDOM_OPS
from bisect_nn.repair.patch import succeeding
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.step import Edited, Step
from bisect_nn.sandbox import Command
from bisect_nn.sandbox.client import own_environment

TOOLS = ("onnxslim", "onnxsim")
_TIMEOUT = 600


def simplifiers(_case: Case) -> Iterator[Remedy]:
    for tool in filter(importlib.util.find_spec, TOOLS):
        yield Remedy([Step("simplify", f"simplify with {tool}", [tool])], screen=False)


def simplify(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    """The tool runs in the sandbox. If it crashes, hangs or changes no op, the step does not fit."""
    tool, workspace = step.how[0], model.workspace
    folder = workspace.lasting_folder()  # The result's weights stay in its file.
    given, made = folder / "given.onnx", folder / "made.onnx"
    model.save(given)
    environment = {**own_environment(), "ORT_DISABLE_TELEMETRY": "1", "PYTHONHASHSEED": "0"}
    memory = psutil.virtual_memory().total // 2
    words = [sys.executable, "-m", tool, given.name, made.name]
    ended = workspace.run(Command(words, str(folder), environment, _TIMEOUT, memory))
    given.unlink()
    proto = None if ended.status else _loaded(made, model)
    if proto is None or _ops(proto) == _ops(model.proto):
        return None
    # A tool may fold noise into a constant, which a few samples need not show.
    if not RANDOM_OPS.isdisjoint(_ops(model.proto) - _ops(proto)):
        return None
    # An input that is no longer read must still be accepted.
    kept = {value.name for value in proto.graph.input}
    inputs = [value for name, value in model.index.inputs.items() if name not in kept]
    proto.graph.input.extend(inputs)
    result = succeeding(model, proto)
    return Edited(result) if result else None


def _loaded(path: Path, like: Candidate) -> ModelProto | None:
    with contextlib.suppress(InputError):
        return load_model(path, like.workspace.weights).proto
    return None


def _ops(proto: ModelProto) -> Counter[str]:
    return Counter(node.op_type for node in walk.live_nodes(proto))
