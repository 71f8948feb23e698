"""The planted faults. Each looks at structure or values, never at a name, and returns the node to blame."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

from onnx.onnx_ml_pb2 import NodeProto

from scripts.benchmark.view import View, ints, walk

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

    def ends_chain(view: View, node: NodeProto, wanted: tuple[str, ...]) -> bool:
        if node.op_type != wanted[-1]:
            return False
        return len(wanted) == 1 or any(ends_chain(view, each, wanted[:-1]) for each in view.feeders(node))

    return lambda view: next((node for node in view.nodes if ends_chain(view, node, ops)), None)


def _where(op: str, test: Callable[[View, NodeProto], bool]) -> Finder:
    return lambda view: next((node for node in view.all(op) if test(view, node)), None)


def _uneven_stride(view: View, conv: NodeProto) -> bool:
    return ints(conv, "kernel_shape") == [5, 5] and ints(conv, "strides") == [2, 1]


def _mixed_fan_in(view: View, concat: NodeProto) -> bool:
    ops = [node.op_type for node in view.feeders(concat)]
    return "MaxPool" in ops and ops.count("Relu") >= 2


def _reads_inner_output(view: View, conv: NodeProto) -> bool:
    return conv.input[0] in view.outputs and any(conv.input[0] in node.output for node in view.feeders(conv))


def _one_pointwise_filter(view: View, conv: NodeProto) -> bool:
    weight = view.shape(conv.input[1])
    return weight[:1] == [1] and weight[2:] == [1, 1]


def _live_memory(view: View) -> NodeProto | None:
    """Too many inner activations at once, each live from the node that makes it to its last reader."""
    last_read = {name: index for index, node in enumerate(view.nodes) for name in node.input}
    varying = set(view.inputs)
    live: list[str] = []
    for index, node in enumerate(view.nodes):
        if not varying.isdisjoint(node.input):
            varying.update(node.output)
            live = [name for name in (*live, *node.output) if last_read.get(name, -1) >= index]
            if sum(map(view.elements, live)) > 2_200_000:
                return node
    return None


def _below_a_max_pool(view: View, pool: NodeProto) -> bool:
    below: set[str] = set()
    for node in view.nodes:
        if node.op_type == "MaxPool" or not below.isdisjoint(node.input):
            below.update(node.output)
    return ints(pool, "kernel_shape") == [7, 7] and pool.input[0] in below


def _holds_a_sigmoid(view: View, branch: NodeProto) -> bool:
    return any(node.op_type == "Sigmoid" for body in branch.attribute for node in walk(body.g))


def _clip_overflow(view: View) -> NodeProto | None:
    clips = view.all("Clip")
    values = view.values([clip.input[0] for clip in clips]) if clips else []
    return next((clip for clip, value in zip(clips, values, strict=True) if (abs(value) > 8).any()), None)


def _assertion(find: Finder, place: str, condition: str, decoy: Fault | None = None) -> Fault:
    return Fault(find, -signal.SIGABRT, f"npuc: {place}: Assertion `{condition}' failed.", decoy=decoy)


FAULTS: dict[str, Fault] = {
    "one_op": Fault(_where("Conv", _uneven_stride)),
    "size_limit": Fault(
        _where("Concat", lambda view, node: view.elements(node.output[0]) > 750_000),
        status=1,
        message="ERROR: layer '{node}' does not fit in on-chip memory",
    ),
    "fusion_chain": Fault(chain("ConvTranspose", "Add", "BatchNormalization", "Relu")),
    "fan_in": _assertion(
        _where("Concat", _mixed_fan_in), "layout.cc:212: void unify()", "a.pitch == b.pitch"
    ),
    "inner_output": Fault(_where("Conv", _reads_inner_output)),
    "several_heads": Fault(_where("Conv", _one_pointwise_filter), status=-signal.SIGBUS),
    "live_memory": _assertion(_live_memory, "arena.cc:88: void place()", "offset + size <= capacity"),
    "two_far_nodes": Fault(_where("Softmax", lambda view, node: bool(view.all("HardSigmoid")))),
    "path": Fault(_where("AveragePool", _below_a_max_pool)),
    "decoy": _assertion(
        chain("Resize", "Concat"),
        "tiler.cc:341: void split()",
        "rows > 0",
        decoy=_assertion(
            _where("Add", lambda view, node: not view.inputs.isdisjoint(node.input)),
            "import.cc:57: void bind()",
            "producer != nullptr",
        ),
    ),
    "flaky": Fault(chain("MaxPool", "GlobalAveragePool"), rate=0.7),
    "inside_if": Fault(chain("LSTM")),
    "if_needed": _assertion(_where("If", _holds_a_sigmoid), "branch.cc:19: void inline_()", "tables.empty()"),
    "value_dependent": Fault(_clip_overflow, status=-signal.SIGFPE),
    "quantized": Fault(
        chain("Mul", "DynamicQuantizeLinear", "MatMulInteger"),
        status=1,
        message="ERROR: cannot fold the scale into '{node}'",
    ),
    "many_nodes": Fault(chain("LeakyRelu", "ConvTranspose")),
    "large_file": Fault(_where("Conv", lambda view, node: ints(node, "dilations") == [5])),
}


def lookup(spec: str) -> Fault:
    """A fault by its name, or a silent SIGSEGV on a chain of operators written as `Conv,Relu`."""
    return FAULTS.get(spec) or Fault(chain(*spec.split(",")))
