"""A mismatch keeps its rough size while its nodes are shrunk and scrubbed."""

from types import SimpleNamespace

import pytest

from bisect_nn.failure import Classifier, Kind, Observation, events
from bisect_nn.oracle.drift import has_drifted
from bisect_nn.oracle.target import Failing


def failing(sqnr_db, nodes=1, share=0.5):
    mismatch = events.OutputMismatch("off", kind=Kind.WRONG_NUMBERS, severity=50, output="y", share=share)
    seen = Observation(0, "", 0, [events.OutputAccuracy("y", sqnr_db, 1, 1), mismatch, events.Completed()])
    return Failing(SimpleNamespace(node_count=nodes), Classifier().classify(seen))


@pytest.mark.parametrize(
    ("before", "after", "when_scrubbed", "when_shrunk"),
    [
        (failing(10), failing(20), False, False),
        (failing(10), failing(40), True, True),
        (failing(31), failing(0), True, False),
        (failing(5), failing(-60), False, False),
        (failing(10, share=0.02), failing(8, share=1), True, False),
        (failing(10, nodes=2), failing(40), False, False),
    ],
)
def test_an_error_may_change_tenfold(before, after, when_scrubbed, when_shrunk):
    assert (has_drifted(before, after, True), has_drifted(before, after, False)) == (
        when_scrubbed,
        when_shrunk,
    )
