"""The last thing that a reduction prints."""

from collections.abc import Iterator

from bisect_nn.reduction.result import Reduction
from bisect_nn.units import counted, size_text

_SHOWN = 8


def summary(result: Reduction) -> str:
    return "\n\n".join(
        "\n".join(f"{head:11}{text}" for head, text in _rows(one)) for one in (result, *result.further)
    )


def _rows(result: Reduction) -> Iterator[tuple[str, str]]:
    before = f"{counted(result.nodes_before, 'node')} ({size_text(result.bytes_before)})"
    after = f"{counted(result.nodes_after, 'node')} ({size_text(result.bytes_after)})"
    effort = f"{counted(result.runs, 'run')}, {result.seconds:.0f} s"
    yield "Reduced", f"{before} -> {after} in {effort}{'' if result.minimal else '; NOT minimal'}"
    yield "Failure", f"{result.failure} ({result.reproduced[0]} of {counted(result.reproduced[1], 'run')})"
    yield from _listed("To blame", [f"{culprit.op_type} {culprit.name!r}" for culprit in result.culprits])
    yield from _listed("Warning", list(result.warnings))
    others = [
        f"{other.summary} ({counted(other.nodes, 'node')}, in {other.folder})"
        for other in result.other_failures
    ]
    yield from _listed("Also met", others)
    yield from _listed("Kept", list(result.kept) or ["none of your weights, input values or names"])
    yield "Bundle", f"{result.bundle}/ and {result.archive}"


def _listed(head: str, lines: list[str]) -> Iterator[tuple[str, str]]:
    if len(lines) > _SHOWN + 1:
        lines = [*lines[:_SHOWN], f"... and {len(lines) - _SHOWN} more: see --json"]
    return ((head if at == 0 else "", line) for at, line in enumerate(lines))
