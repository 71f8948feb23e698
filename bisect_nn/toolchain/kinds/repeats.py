"""`--repeat` for a toolchain that does not repeat by itself: it is started again until it fails."""

from collections.abc import Callable
from dataclasses import replace

from bisect_nn.failure import Classifier, Observation, Status, events

# A start that the timeout ends is a hang only if it had this many times as long as any before it took.
_CLEARLY_SLOWER = 4


def repeated(
    start: Callable[[float], Observation], count: int, timeout: float, classifier: Classifier
) -> Observation:
    """The last of up to `count` starts, with the time of them all. `start` is given the seconds that are left."""
    spent = longest = 0.0
    for done in range(count):
        seen = start(timeout - spent)
        if seen.last(events.Hang) and seen.seconds < _CLEARLY_SLOWER * longest:
            return _out_of_time(seen, done, count, timeout)
        spent, longest = spent + seen.seconds, max(longest, seen.seconds)
        if done + 1 == count or seen.last(events.Inferences):
            break
        if classifier.classify(seen).status is not Status.PASS:
            break
        if spent >= timeout:
            return _out_of_time(seen, done + 1, count, timeout)
    return replace(seen, seconds=spent)


def _out_of_time(seen: Observation, done: int, count: int, timeout: float) -> Observation:
    message = f"the timeout of {timeout:g} s left time for only {done} of {count} repeats. Raise --timeout"
    return replace(
        seen, seconds=timeout, events=[*seen.without(events.Hang).events, events.Undecided(message)]
    )
