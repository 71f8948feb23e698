"""The nodes and op types that a failure's log points to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from bisect_nn.failure import Outcome
from bisect_nn.failure.frames import managed_site
from bisect_nn.failure.masking import find_names, plain
from bisect_nn.failure.offload import CpuNode
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index, label

_LAST_LINES = 3
_MAX_NAMED = 8
_TOP_FRAMES = 4


@dataclass(frozen=True)
class LogHints:
    nodes: frozenset[int]
    op_types: frozenset[str]
    visited: frozenset[int] = frozenset()
    """The first node of the op type that the stack names, as a frame such as `VisitPad` does."""


def hints_in(outcome: Outcome, index: Index) -> LogHints:
    """Look in the cause lines and the top frames, or else in the last lines that the toolchain printed."""
    if refused := outcome.refused:
        return LogHints(frozenset(refused_positions(refused, index)[:1]), frozenset([refused[0].op_type]))
    functions = filter(None, map(managed_site, plain(outcome.observation.log).splitlines()))
    # The innermost frames are often helpers, such as one that reads a shape, so the outermost op counts.
    visiting = [
        ops for frame in islice(functions, _TOP_FRAMES) if (ops := _op_types(frame.rpartition(".")[2], index))
    ]
    if visiting and not _named(outcome.evidence, index):
        op = max(sorted(visiting[-1]), key=len)
        first = [at for at in index.units if index.nodes[at].op_type == op][:1]
        return LogHints(frozenset(), frozenset([op]) | _op_types(outcome.evidence, index), frozenset(first))
    said = plain(outcome.observation.log).partition("Fatal Python error")[0].strip().splitlines()
    for text in (outcome.evidence + "\n".join(outcome.frames[:_TOP_FRAMES]), "\n".join(said[-_LAST_LINES:])):
        nodes, ops = _named(text[:8000], index), _op_types(text[:8000], index)
        if nodes or ops:
            return LogHints(frozenset(nodes if len(nodes) <= _MAX_NAMED else ()), ops)
    return LogHints(frozenset(), frozenset())


def refused_positions(refused: Sequence[CpuNode], index: Index) -> list[int]:
    """The graph's nodes that are among these, or have one in a body. Failing that, those of their op type."""
    names, ops = {node.name for node in refused}, {node.op_type for node in refused}
    named = [at for at in index.units if any(label(one) in names for one in walk.nested([index.nodes[at]]))]
    return named or [at for at in index.units if index.nodes[at].op_type in ops]


def _op_types(text: str, index: Index) -> frozenset[str]:
    present = {node.op_type for node in index.nodes}
    return frozenset(op for op in present if re.search(rf"{re.escape(op)}(?![a-z])", text))


def _named(text: str, index: Index) -> set[int]:
    by_name: dict[str, list[int]] = {}
    for at in index.units:
        node = index.nodes[at]
        for name in (node.name, *index.writes[at], *index.reads[at]):
            # A bare word or number in a log is more likely chance than a name.
            if name != node.op_type and not (name.isdigit() or (name.isalpha() and name.islower())):
                by_name.setdefault(name, []).append(at)
    found: set[int] = set()
    for name, pattern in find_names(text, by_name):
        if pattern.search(text):
            found.update(by_name[name])
            text = pattern.sub(" ", text)
    return found
