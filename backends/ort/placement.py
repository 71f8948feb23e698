"""Where the nodes ran, for any provider and any release.

A provider either compiles each partition to one fused node, or has a kernel for each node as the CPU does.
"""

import json
from collections import Counter
from typing import List, NamedTuple, Optional

from driverkit import CpuNode, Job
from driverkit.ort_placement import CPU, Placement

_KERNEL_EVENT = "_kernel_time"


class _Kernel(NamedTuple):
    name: str
    op_type: str
    provider: str
    position: Optional[int]

    @property
    def is_fused(self) -> bool:
        return self.name.startswith(self.provider)


def without_run(placed: Placement) -> Placement:
    """The assignment has a part for each kernel, so parts of one node each do not show the partitions."""
    return placed._replace(partitions=None) if placed.partitions == placed.offloaded > 1 else placed


def after_run(job: Job, profile: str, placed: Optional[Placement]) -> Placement:
    """`placed` is the session's own assignment, in the releases that have one."""
    kernels = _kernels(profile)
    print("[driver] nodes run by each provider: {}".format(dict(Counter(one.provider for one in kernels))))
    partitions = sum(
        one.provider != CPU and (one.is_fused or not before or before.provider != one.provider)
        for before, one in zip([None, *kernels], kernels)
    )
    if placed:
        return placed._replace(partitions=without_run(placed).partitions or partitions)
    cpu = [CpuNode(one.name, one.op_type, "", one.position) for one in kernels if one.provider == CPU]
    # The profile does not say how many nodes a fused one stands for, so the model's own count is used.
    total = max(len(kernels), job.node_count) if any(one.is_fused for one in kernels) else len(kernels)
    return Placement(total - len(cpu), total, partitions, cpu)


def _kernels(profile: str) -> List[_Kernel]:
    """The kernels in the order of their first run. Each inference records the same ones again."""
    with open(profile, encoding="utf-8") as file:
        events = [event for event in json.load(file) if event.get("args", {}).get("provider")]
    kernels = []
    for event in events:
        facts, name = event["args"], event["name"].rpartition(_KERNEL_EVENT)[0]
        position = facts.get("node_index", facts.get("graph_index"))
        kernels.append(_Kernel(name, facts["op_name"], facts["provider"], position and int(position)))
    return list(dict.fromkeys(kernels))
