"""CPU fallback as a failure: too few nodes on the accelerator."""

from collections.abc import Callable

from bisect_nn.failure.events import Offloaded
from bisect_nn.failure.kinds import Kind
from bisect_nn.failure.observation import Observation
from bisect_nn.failure.offload import IN_A_BODY, CpuNode, Refusal
from bisect_nn.failure.outcome import Outcome, Status
from bisect_nn.failure.signature import Signature

Refusals = dict[Refusal, list[CpuNode]]

_NODES_SHOWN = 5
_UNREPORTED = (
    "--require-offload needs a backend that says where the nodes run, and with these settings it did not"
)


def refusals_in(seen: Observation, statement: Callable[[str], str]) -> Refusals:
    """The nodes on the CPU by what was refused, with the largest group first. `statement` masks a reason."""
    offload = seen.offload
    if offload is None or offload.nodes >= offload.total:
        return {}
    groups: Refusals = {}
    for node in offload.cpu:
        if node.reason != IN_A_BODY:
            own = Refusal(node.op_type, statement(node.reason))
            groups.setdefault(next(filter(own.matches, groups), own), []).append(node)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1]))) or {Refusal("", ""): []}


def fallback(seen: Observation, refusals: Refusals, least: float, wanted: Refusal | None) -> Outcome | None:
    """The run fails if it shows the `wanted` refusal, or offloads a smaller share of the nodes than `least`."""
    event = seen.last(Offloaded)
    if event is None:
        return Outcome(Status.UNDECIDED, seen, _UNREPORTED)
    refusal = next(filter(wanted.matches, refusals), None) if wanted else None
    if refusal is None and refusals and event.count / event.total < least:
        refusal = next(iter(refusals))
    if refusal is None:
        return None
    nodes = refusals[refusal]
    reason = nodes[0].reason if nodes else ""
    signature = Signature.of_fallback(refusal)
    head = Kind.FALLBACK.value + (f" ({refusal.op_type})" if refusal.op_type else "")
    summary = f"{head}: {reason or seen.offload}"
    lines = (
        f"{n.op_type} {n.name!r} is on the CPU{n.reason and ': '}{n.reason}" for n in nodes[:_NODES_SHOWN]
    )
    return Outcome(
        Status.FAIL, seen, summary, signature, "\n".join(lines), reason=reason, refused=tuple(nodes)
    )
