"""The planted faults. Each looks at structure or values, never at a name, and returns the node to blame."""

import json
import signal
from collections.abc import Callable
from dataclasses import dataclass

from onnx.onnx_ml_pb2 import NodeProto

from scripts.benchmark.patterns import Pattern
from scripts.benchmark.view import View, ints

Finder = Callable[[View], NodeProto | None]


@dataclass(frozen=True)
class Fault:
    find: Finder
    status: int = -signal.SIGSEGV
    """An exit status, or minus the signal to die of."""
    message: str = ""
    """The last line of the log. `{node}` stands for the name of the node to blame."""
    rate: float = 1.0
    decoy: "Fault | None" = None
    """A second fault, which strikes first."""


def chain(*ops: str) -> Finder:
    """Nodes of these types, each reading the one before."""
    return Pattern("chain", list(ops)).find


def _where(op: str, test: Callable[[View, NodeProto], bool]) -> Finder:
    return lambda view: next((node for node in view.all(op) if test(view, node)), None)


def _uneven_stride(view: View, conv: NodeProto) -> bool:
    return ints(conv, "kernel_shape") == [5, 5] and ints(conv, "strides") == [2, 1]


def _one_pointwise_filter(view: View, conv: NodeProto) -> bool:
    weight = view.shape(conv.input[1])
    return weight[:1] == [1] and weight[2:] == [1, 1]


def _below_a_max_pool(view: View, pool: NodeProto) -> bool:
    below: set[str] = set()
    for node in view.nodes:
        if node.op_type == "MaxPool" or not below.isdisjoint(node.input):
            below.update(node.output)
    return ints(pool, "kernel_shape") == [7, 7] and pool.input[0] in below


def _assertion(find: Finder, place: str, condition: str, decoy: Fault | None = None) -> Fault:
    return Fault(find, -signal.SIGABRT, f"npuc: {place}: Assertion `{condition}' failed.", decoy=decoy)


def _decoy(pattern: Pattern) -> Fault:
    return _assertion(pattern.find, "import.cc:57: void bind()", "producer != nullptr")


FAULTS: dict[str, Fault] = {
    "one_op": Fault(_where("Conv", _uneven_stride)),
    "size_limit": Fault(
        _where("Concat", lambda view, node: view.elements(node.output[0]) > 750_000),
        status=1,
        message="ERROR: layer '{node}' does not fit in on-chip memory",
    ),
    "fusion_chain": Fault(chain("ConvTranspose", "Add", "BatchNormalization", "Relu")),
    "fan_in": _assertion(
        Pattern("fan in", ["MaxPool", "Relu", "Relu", "Concat"]).find,
        "layout.cc:212: void unify()",
        "a.pitch == b.pitch",
    ),
    "inner_output": Fault(Pattern("reads output", ["Conv"]).find),
    "several_heads": Fault(_where("Conv", _one_pointwise_filter), status=-signal.SIGBUS),
    "live_memory": _assertion(
        Pattern("live memory", [], [2_200_000]).find, "arena.cc:88: void place()", "offset + size <= capacity"
    ),
    "two_far_nodes": Fault(_where("Softmax", lambda view, node: bool(view.all("HardSigmoid")))),
    "path": Fault(_where("AveragePool", _below_a_max_pool)),
    "decoy": _assertion(
        chain("Resize", "Concat"),
        "tiler.cc:341: void split()",
        "rows > 0",
        decoy=_decoy(Pattern("reads input", ["Add"])),
    ),
    "flaky": Fault(chain("MaxPool", "GlobalAveragePool"), rate=0.7),
    "inside_if": Fault(chain("LSTM")),
    "if_needed": _assertion(
        Pattern("in a branch", ["Sigmoid"]).find, "branch.cc:19: void inline_()", "tables.empty()"
    ),
    "value_dependent": Fault(Pattern("value", ["Clip"], [8]).find, status=-signal.SIGFPE),
    "quantized": Fault(
        chain("Mul", "DynamicQuantizeLinear", "MatMulInteger"),
        status=1,
        message="ERROR: cannot fold the scale into '{node}'",
    ),
    "many_nodes": Fault(chain("LeakyRelu", "ConvTranspose")),
    "large_file": Fault(_where("Conv", lambda view, node: ints(node, "dilations") == [5])),
}


def lookup(spec: str) -> Fault:
    """A fault by its name, a generated one as JSON, or a silent SIGSEGV on a chain written as `Conv,Relu`."""
    if not spec.startswith("{"):
        return FAULTS.get(spec) or Fault(chain(*spec.split(",")))
    given = json.loads(spec)
    decoy = _decoy(Pattern(**given["decoy"])) if "decoy" in given else None
    return Fault(
        Pattern(**given["pattern"]).find, given["status"], given["message"], given.get("rate", 1), decoy
    )
