"""Which provider of an onnxruntime session has each node, for the drivers that use onnxruntime."""

import json
import os
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from driverkit.job import CpuNode

CPU = "CPUExecutionProvider"
RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"
# With these provider options, QNN writes why it refused each node of the top graph.
QNN_TRACE = {"enable_framework_op_trace": "1", "framework_op_trace_dir": "."}
_TRACE_FILE = "qnn_op_trace.json"
# QNN leaves the quantization of a model's inputs and outputs to the CPU by design, which is no fallback.
_BY_DESIGN = "QNN EP is configured to not take"


class Placement(NamedTuple):
    """The arguments of `Job.offloaded`."""

    offloaded: int
    total: int
    partitions: Optional[int]
    cpu: List[CpuNode]


def assigned(session: Any, qnn_options: Optional[Dict[str, str]] = None) -> Placement:
    """Read the record that RECORD_ASSIGNMENT turns on. get_providers() lists a provider even if it took no node."""
    parts = session.get_provider_graph_assignment_info()
    sizes = [len(part.get_nodes()) for part in parts if part.ep_name != CPU]
    refused = _refused_by_qnn(qnn_options) if qnn_options else {}
    cpu = []
    for node in (node for part in parts if part.ep_name == CPU for node in part.get_nodes()):
        same = refused.get((node.name, node.op_type))
        cpu.append(same.pop(0) if same else CpuNode(node.name, node.op_type))
    cpu = [node for node in cpu if not node.reason.startswith(_BY_DESIGN)]
    return Placement(sum(sizes), sum(sizes) + len(cpu), len(sizes), cpu)


def _refused_by_qnn(options: Dict[str, str]) -> Dict[Tuple[str, str], List[CpuNode]]:
    """The refused nodes by name and op type, which several nodes share if they have no name."""
    path = os.path.join(options["framework_op_trace_dir"], _TRACE_FILE)
    if not os.path.exists(path):  # Older releases write none.
        return {}
    with open(path, encoding="utf-8") as file:
        entries = json.load(file).get("unsupported_nodes") or []
    refused: Dict[Tuple[str, str], List[CpuNode]] = {}
    for entry in entries:
        name, op_type, position = entry["node_name"], entry["op_type"], entry["node_index"]
        # This is what QNN's log calls a node that has no name.
        node = CpuNode(name or "{}{}".format(op_type, position), op_type, entry["reason"], position)
        refused.setdefault((name, op_type), []).append(node)
    return refused
