"""Complete what a driver says of offload with what its log says, and give each node its name in the model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from bisect_nn.failure import Observation, Rule, RuleKind
from bisect_nn.failure.events import Offloaded, ReportedNode
from bisect_nn.failure.masking import find_names, plain
from bisect_nn.failure.offload import IN_A_BODY
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import label
from bisect_nn.sandbox.log import GAP

_PLACING = (RuleKind.OFFLOADED, RuleKind.ON_CPU)
_CONTROL_FLOW = ("If", "Loop", "Scan")


def with_placement(seen: Observation, model: Candidate, rules: Sequence[Rule]) -> Observation:
    """The observation with one complete `Offloaded` event, if the run says where the nodes are."""
    rules = [rule for rule in rules if rule.kind in (*_PLACING, RuleKind.REFUSAL)]
    reported = seen.last(Offloaded)
    if not (reported or rules):
        return seen
    log = _Log(plain(seen.log), rules)
    event = reported or log.counted()
    if event is None:
        return seen
    nodes = event.cpu or log.on_cpu()
    cpu = _Names(model).of(list(log.with_reasons(nodes))) if event.count < event.total else ()
    return replace(seen, events=[*seen.without(Offloaded).events, replace(event, cpu=cpu)])


class _Log:
    def __init__(self, log: str, rules: Sequence[Rule]) -> None:
        self._rules = rules
        head, *rest = GAP.split(log, maxsplit=1)
        # A match over several lines must not reach across what was cut out.
        self._parts = [head, *rest[1:]]
        self._lacks_nodes = bool(rest) and any(
            re.search(rule.pattern, rest[0], re.MULTILINE) for rule in rules if rule.kind in _PLACING
        )

    def counted(self) -> Offloaded | None:
        """For a toolchain that lists its nodes in the order of running. Each stretch off the CPU is a partition."""
        if self._lacks_nodes or not any(rule.kind is RuleKind.OFFLOADED for rule in self._rules):
            return None
        offloaded = [kind is RuleKind.OFFLOADED for kind, _ in self._matches(*_PLACING)]
        stretches = sum(is_offloaded for is_offloaded, _ in groupby(offloaded))
        return Offloaded(sum(offloaded), len(offloaded), stretches) if offloaded else None

    def on_cpu(self) -> list[ReportedNode]:
        return [node for _, node in self._matches(RuleKind.ON_CPU)]

    def with_reasons(self, nodes: Sequence[ReportedNode]) -> Iterator[ReportedNode]:
        """A reason that names only an op type is given to its nodes if the log has no other for that type."""
        said = [node for _, node in self._matches(RuleKind.REFUSAL)]
        by_name = {one.name: one.reason for one in reversed(said) if one.name}
        for node in nodes:
            for_op = {one.reason for one in said if not one.name and one.op_type == node.op_type}
            only = for_op.pop() if len(for_op) == 1 else ""
            yield replace(node, reason=by_name.get(node.name) or node.reason or only)

    def _matches(self, *kinds: RuleKind) -> Iterator[tuple[RuleKind, ReportedNode]]:
        for part in self._parts:
            hits = [
                (hit, rule.kind)
                for rule in self._rules
                if rule.kind in kinds
                for hit in re.finditer(rule.pattern, part, re.MULTILINE)
            ]
            for hit, kind in sorted(hits, key=lambda pair: pair[0].start()):
                groups = hit.groupdict(default="")
                name, op_type, reason = (groups.get(key, "").strip() for key in ("name", "op", "reason"))
                yield kind, ReportedNode(name, op_type, reason)


class _Names:
    """Finds the model's node behind one that the toolchain reports, often under a name derived from its own."""

    def __init__(self, model: Candidate) -> None:
        self._top = [node for node in model.proto.graph.node if not walk.is_constant(node)]
        self._all = [node for node in walk.all_nodes(model.proto) if not walk.is_constant(node)]
        self._labels = {label(node) for node in self._all}
        self._producers = {name: label(node) for node in self._all for name in node.output if name}

    def of(self, reported: Sequence[ReportedNode]) -> tuple[ReportedNode, ...]:
        top = {label(node) for node in self._top}
        has_bodies = any(node.op_type in _CONTROL_FLOW for node in reported)
        named = []
        for node in reported:
            name = self._name(node)
            reason = " ".join(node.reason.split())
            for _, pattern in find_names(reason, {node.name} - {name, node.op_type}):
                reason = name.join(pattern.split(reason))
            if not reason and has_bodies and name not in top:
                reason = IN_A_BODY
            named.append(ReportedNode(name, node.op_type, reason))
        return tuple(named)

    def _name(self, node: ReportedNode) -> str:
        placed = self._top[node.position : node.position + 1] if node.position is not None else []
        if placed and not placed[0].name and placed[0].op_type == node.op_type:
            return label(placed[0])
        if node.name in self._labels:
            return node.name
        if not node.name:
            unnamed = [one for one in self._all if not one.name and one.op_type == node.op_type]
            return label(unnamed[0]) if len(unnamed) == 1 else ""
        for end in reversed([cut.start() for cut in re.finditer(r"[\W_]|$", node.name)]):
            if (start := node.name[:end]) in self._labels or start in self._producers:
                return start if start in self._labels else self._producers[start]
        return node.name
