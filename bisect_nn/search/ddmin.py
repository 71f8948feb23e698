"""Delta debugging by removal: large chunks first, single items last."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, tee
from typing import NamedTuple, TypeVar

from bisect_nn.failure import Verdict
from bisect_nn.search.ask import Ask

Item = TypeVar("Item")

_STREAK = 2


class _Step(NamedTuple):
    """Remove `size` items before `end`. A sweep goes backwards, as later items tend to depend on earlier ones."""

    size: int
    end: int
    again: bool = False
    """True if an item was removed in this sweep, so that another sweep is needed."""
    leap: bool = False
    """True for a probe that is larger than its sweep's, and is made once."""


def minimise(
    items: Sequence[Item], ask: Ask[list[Item]], chunk: int | None = None, gallop: bool = False
) -> list[Item]:
    """A failing subsequence of `items`, which fail, from which no single item can be removed.

    `chunk` is the most that is removed at once. By default the first probe removes everything. With `gallop`,
    a run of removals doubles its stride, which pays where large chunks may become removable only later.
    """
    kept = list(items)
    start = _Step(max(min(chunk or len(kept), len(kept)), 1), len(kept))
    streak, leaps = 0, list[_Step]()
    while True:
        steps, ahead = tee(chain(leaps, _while_passing(len(kept), start)))
        with closing(ask(_probes(kept, ahead))) as verdicts:
            for number, (step, (probe, verdict)) in enumerate(zip(steps, verdicts, strict=False)):
                if verdict is Verdict.SAME:
                    streak = 1 if number else streak + 1
                    kept, start = (
                        probe,
                        _Step(start.size if step.leap else step.size, step.end - step.size, True),
                    )
                    leaping = gallop and streak >= _STREAK and start.end > step.size
                    leaps = [_Step(2 * step.size, start.end, leap=True)] if leaping else []
                    break
            else:
                return kept


def _while_passing(count: int, start: _Step) -> Iterator[_Step]:
    size, end, again, _ = start
    while True:
        yield from (_Step(size, stop) for stop in range(end, 0, -size))
        # Fusion and memory faults are not monotone: a removal can make an earlier one possible.
        if size == 1 and not again:
            return
        size, end, again = max((min(size, count) + 1) // 2, 1), count, False


def _probes(kept: list[Item], steps: Iterator[_Step]) -> Iterator[list[Item]]:
    return (kept[: max(step.end - step.size, 0)] + kept[step.end :] for step in steps)
