"""Get inside If, Loop and Scan nodes and local functions."""

from collections.abc import Iterator

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.wrappers import Hollow, Lift, insides
from bisect_nn.oracle import Oracle
from bisect_nn.search import minimise


def lift_bodies(oracle: Oracle) -> None:
    """Lifts one body at most, so that the search for nodes can start over on what it held."""
    base = oracle.best
    oracle.offer(Lift(base, at, which).finish() for at, which in _bodies(base))


def reduce_inside_bodies(oracle: Oracle) -> None:
    """For when the wrapper is needed. Hollowing one body keeps the wrappers and their order."""
    for turn in range(len(list(_bodies(oracle.best)))):
        for at, which in list(_bodies(oracle.best))[turn : turn + 1]:
            hollow = Hollow(oracle.best, at, which)
            minimise(hollow.index.units, oracle.asker(hollow.keep))


def _bodies(base: Candidate) -> Iterator[tuple[int, int]]:
    for at in base.index.units:
        yield from ((at, which) for which in range(len(insides(base.proto, base.index.nodes[at]))))
