"""Pick the failure's own lines out of a log."""

from collections.abc import Sequence

_CONTEXT, _MOST, _LAST = 2, 30, 10


def excerpt(log: str, evidence: str) -> list[str]:
    """The lines of `evidence` where they stand in the log, with a little context and a mark at each gap."""
    lines = log.strip("\n").split("\n") if log.strip() else []
    own = _places(lines, [" ".join(line.split()) for line in evidence.splitlines() if line.strip()])
    if len(own) > _MOST:
        # A chain of causes has its innermost at one end or the other.
        own = [*own[: _MOST // 2], *own[-_MOST // 2 :]]
    around = {near for at in own for near in range(at - _CONTEXT, at + _CONTEXT + 1)}
    shown = sorted(around if len(around) <= _MOST + 2 * _CONTEXT else own)
    picked, done = [], 0
    for at in shown or range(len(lines) - _LAST, len(lines)):
        if 0 <= at < len(lines):
            picked += [*_gap(lines[done:at]), lines[at]]
            done = at + 1
    return [*picked, *_gap(lines[done:])]


def _places(lines: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The evidence closes the log, so a line that stands in several places is taken from the last that fits."""
    spaced = [" ".join(line.split()) for line in lines]
    places, before = set(), len(lines)
    for text in reversed(wanted):
        found = [at for at, line in enumerate(spaced) if text in line]
        found = [at for at in found if spaced[at] == text] or found
        if found:
            before = max((at for at in found if at < before), default=found[0])
            places.add(before)
    return sorted(places)


def _gap(lines: Sequence[str]) -> list[str]:
    return [f"[{len(lines):,} lines left out: see toolchain.log]"] if len(lines) > 1 else list(lines)
