"""What proves that a compile finished. TI's tools exit 0 after most failures, so only their files can."""

import glob
import os
import re
from typing import Dict, List

from driverkit import CpuNode, Job, NullBuild

FOLDER = "artifacts"
_GRAPH_ROW = re.compile(r"(\d+) (.+?) (\S+) outputAdjNodes (?:.* diagInfo (.*))?")


def _written(pattern: str) -> List[str]:
    return [
        path for path in glob.glob(os.path.join(FOLDER, pattern), recursive=True) if os.path.getsize(path)
    ]


def subgraphs() -> List[List[int]]:
    """Read allowedNode.txt, which has the number of subgraphs, and then the size and node indices of each."""
    try:
        with open(os.path.join(FOLDER, "allowedNode.txt")) as file:
            numbers = [int(word) for word in file.read().split()]
        found, position = [], 1
        for _ in range(numbers[0]):
            size = numbers[position]
            found.append(numbers[position + 1 : position + 1 + size])
            position += size + 1
    except (OSError, ValueError, IndexError) as error:
        raise NullBuild("TIDL left no readable allowedNode.txt after partitioning") from error
    return found


def subgraph_sizes() -> List[int]:
    return [len(nodes) for nodes in subgraphs()]


def cpu_nodes(renames: Dict[str, str]) -> List[CpuNode]:
    """The nodes in graphvizInfo.txt that no subgraph has. `renames` is what the driver did to tensor names."""
    offloaded = {index for nodes in subgraphs() for index in nodes}
    back, found = {new: old for old, new in renames.items()}, []
    for path in _written("tempDir/graphvizInfo.txt"):
        with open(path, encoding="utf-8", errors="replace") as file:
            for row in filter(None, map(_GRAPH_ROW.match, file)):
                index, name, op_type, diagnosis = row.groups("")
                # A diagnosis reads "KIND: reason -- details". That of a supported node gives no reason.
                kind, _, reason = diagnosis.partition("--")[0].rpartition(":")
                if int(index) not in offloaded:
                    reason = "" if "SUPPORTED" in kind.split() else reason.strip()
                    found.append(CpuNode(back.get(name, name), op_type, reason))
    return found


def graph_size(job: Job) -> int:
    """The number of nodes after onnxruntime's own optimisation, which is the graph that TIDL counts in."""
    for path in _written("onnxrtMetaData.txt"):
        with open(path, errors="replace") as file:
            for line in file:
                key, _, value = line.strip().partition("=")
                if key == "numGraphNodes" and value.isdigit():
                    return int(value)
    return job.node_count


def require_networks(subgraphs: int) -> None:
    """Raise unless each subgraph has its network file.

    Those in tempDir do not count, as the first run writes them.
    """
    for suffix in ("_tidl_net.bin", "_tidl_io_1.bin"):
        if len(_written("*" + suffix)) < subgraphs:
            raise NullBuild("TIDL did not write *{} for every subgraph".format(suffix))


def require_memory_plans(job: Job, subgraphs: int) -> None:
    """Raise unless the network compiler left its results.

    TIDL ignores its status, and host emulation runs without them.
    """
    if job.options["tensor_bits"] == "32":
        print("[driver] at 32 bits TIDL skips quantization and the network compiler")
    elif len(_written("**/perfSimInfo.bin")) < subgraphs:
        raise NullBuild("the network compiler did not write perfSimInfo.bin for every subgraph")


def imported_networks() -> int:
    """How many subgraphs the TVM flow imported."""
    return len({os.path.basename(path) for path in _written("**/*net.bin")})
