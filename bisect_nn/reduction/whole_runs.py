"""Run what is left of the original once a cause is taken out of it."""

from bisect_nn.failure import Outcome, Status
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.oracle import Oracle


def run_whole(oracle: Oracle, model: Candidate) -> Outcome:
    """The first run that does not pass, or else the last of as many as a pass takes. Raises BudgetSpent.

    The model is nearly the whole original, so it gets the full timeout.
    """
    for attempt in range(oracle.target.repeats):
        outcome = oracle.session.run(oracle.target, model, str(attempt), oracle.timeouts.full)
        if outcome.status is not Status.PASS:
            break
    return outcome
