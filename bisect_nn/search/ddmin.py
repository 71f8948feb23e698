"""Delta debugging by removal: large chunks first, single items last."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TypeVar

from bisect_nn.search.ask import Answer, Ask

Item = TypeVar("Item")


def minimise(items: Sequence[Item], ask: Ask[list[Item]], chunk: int | None = None) -> list[Item]:
    """A failing subsequence of `items`, which fail, from which no single item can be removed.

    `chunk` is the most that is removed at once. By default the first probe removes everything.
    """
    kept = list(items)
    size = min(chunk or len(kept), len(kept))
    while size > 1:
        kept = _sweep(kept, size, ask)
        size = (min(size, len(kept)) + 1) // 2
    # Fusion and memory faults are not monotone: a removal can make an earlier one possible.
    while len(smaller := _sweep(kept, 1, ask)) < len(kept):
        kept = smaller
    return kept


def _sweep(kept: list[Item], size: int, ask: Ask[list[Item]]) -> list[Item]:
    """Remove chunks from the end towards the start, as later items tend to depend on earlier ones."""
    end = len(kept)
    while end > 0:
        with closing(ask(_without_each(kept, size, end))) as answers:
            for probe, answer in answers:
                end -= size
                if answer is Answer.FAILS:
                    kept = probe
                    break
    return kept


def _without_each(kept: list[Item], size: int, end: int) -> Iterator[list[Item]]:
    for stop in range(end, 0, -size):
        yield kept[: max(stop - size, 0)] + kept[stop:]
