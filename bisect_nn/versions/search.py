"""Bisect an ordered list in which some items cannot be judged. This knows nothing of toolchains."""

from collections.abc import Callable
from enum import Enum


class Answer(str, Enum):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skipped"


def narrow(good: int, bad: int, ask: Callable[[int], Answer]) -> tuple[int, int]:
    """A good position and a later bad one, with only skipped ones between. None is asked about twice."""
    skipped: set[int] = set()
    while untried := [at for at in range(good + 1, bad) if at not in skipped]:
        at = untried[len(untried) // 2]
        match ask(at):
            case Answer.GOOD:
                good = at
            case Answer.BAD:
                bad = at
            case Answer.SKIP:
                skipped.add(at)
    return good, bad
