"""Rows with a heading, as the terminal shows a result."""

from collections.abc import Iterable, Iterator, Mapping

from bisect_nn.failure.accuracy import Accuracy
from bisect_nn.failure.masking import find_names
from bisect_nn.failure.offload import IN_A_BODY, CpuNode, Offload

Row = tuple[str, str]

_SHOWN, _NAMES_SHOWN = 8, 3


def text_of(rows: Iterable[Row]) -> str:
    return "\n".join(f"{head:11}{text}" for head, text in rows)


def listed(head: str, lines: Iterable[str], in_full: bool = False) -> Iterator[Row]:
    lines = list(lines)
    if len(lines) > _SHOWN + 1 and not in_full:
        lines = [*lines[:_SHOWN], f"... and {len(lines) - _SHOWN} more: see --json"]
    return ((head if at == 0 else "", line) for at, line in enumerate(lines))


def accuracy_rows(outputs: Mapping[str, Accuracy], in_full: bool = False) -> Iterator[Row]:
    return listed("Accuracy", (f"{name!r}: {one}" for name, one in outputs.items()), in_full)


def offload_rows(offload: Offload | None, in_full: bool = False) -> Iterator[Row]:
    """The counts, and the nodes on the CPU. Those with the same reason share a line, unless `in_full`."""
    if offload is None:
        return
    yield "Offload", str(offload)
    groups: dict[object, list[CpuNode]] = {}
    for at, node in enumerate(offload.cpu):
        groups.setdefault(at if in_full else _without_name(node), []).append(node)
    yield from listed("On the CPU", map(_group_line, sorted(groups.values(), key=_rank)), in_full)


def _without_name(node: CpuNode) -> str:
    found = next(find_names(node.reason, [node.name]), None)
    return found[1].sub("", node.reason) if found else node.reason


def _rank(nodes: list[CpuNode]) -> bool:
    return nodes[0].reason == IN_A_BODY


def _group_line(nodes: list[CpuNode]) -> str:
    names = ", ".join(f"{node.op_type} {node.name!r}" for node in nodes[:_NAMES_SHOWN])
    more = f" and {len(nodes) - _NAMES_SHOWN:,} more" if len(nodes) > _NAMES_SHOWN else ""
    return f"{names}{more}: {nodes[0].reason or 'the toolchain gives no reason'}"
