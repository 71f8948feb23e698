"""How a search asks its questions.

A search hands over, lazily, the probes that it would make if every one of them passed, and stops
reading answers when one does not. Whoever answers may run ahead in parallel, and the search cannot tell.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from enum import Enum, auto
from typing import TypeVar

Probe = TypeVar("Probe")


class Answer(Enum):
    FAILS = auto()
    PASSES = auto()
    UNKNOWN = auto()
    """Another failure, no verdict, or a probe that cannot be built."""


Ask = Callable[[Iterable[Probe]], Generator[tuple[Probe, Answer], None, None]]


def first(ask: Ask[Probe], probes: Iterable[Probe]) -> Probe | None:
    """The first probe that fails."""
    with closing(ask(probes)) as answers:
        return next((probe for probe, answer in answers if answer is Answer.FAILS), None)


def capped(ask: Ask[Probe], answers: int) -> Ask[Probe]:
    """Falls silent after this many answers in all, which ends a search where it stands."""
    left = iter(range(answers))

    def limited(probes: Iterable[Probe]) -> Generator[tuple[Probe, Answer], None, None]:
        with closing(ask(probes)) as inner:
            yield from (answer for _, answer in zip(left, inner, strict=False))

    return limited


def one_by_one(fails: Callable[[Probe], bool]) -> Ask[Probe]:
    """Answer from a plain predicate."""
    return lambda probes: ((probe, Answer.FAILS if fails(probe) else Answer.PASSES) for probe in probes)
