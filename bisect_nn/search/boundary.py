"""Binary search for the place where passing turns into failing."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing

from bisect_nn.failure import Verdict
from bisect_nn.search.ask import Ask


def least(
    low: int, high: int, ask: Ask[int], guesses: Sequence[int] = (), weights: Sequence[float] = ()
) -> int:
    """The least number in `low..high` that fails, given that `high` does. `guesses` are tried first.

    `weights` says how likely each number from 0 on is to be the one.
    Where failing is not monotone, the result still fails and its predecessor does not.
    """
    up_to = list(itertools.accumulate(weights))
    while low < high:
        with closing(ask(_climb(low, high, guesses, up_to))) as verdicts:
            for number, verdict in verdicts:
                if verdict is Verdict.SAME:
                    high = number
                    break
                low = number + 1
    return high


def _climb(low: int, high: int, guesses: Sequence[int], up_to: Sequence[float]) -> Iterator[int]:
    while low < high:
        number = next((guess for guess in guesses if low <= guess < high), _middle(low, high, up_to))
        yield number
        low = number + 1


def _middle(low: int, high: int, up_to: Sequence[float]) -> int:
    if not up_to:
        return (low + high - 1) // 2
    half = ((up_to[low - 1] if low else 0) + up_to[high]) / 2
    return min(range(low, high), key=lambda number: abs(up_to[number] - half))
