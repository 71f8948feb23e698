"""Run what is left of the original once a cause is taken out of it."""

from bisect_nn.failure import Kind, Outcome, Status
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle


def run_whole(oracle: Oracle, model: Candidate) -> Outcome:
    """The first run that does not pass, or else the last of as many as a pass takes. Raises BudgetSpent.

    The model is nearly the whole original, so it gets the full timeout.
    """
    target, full = oracle.target, oracle.timeouts.full
    for attempt in range(target.repeats):
        timeout = min(full, max(oracle.session.budget.seconds_left(), 1))
        outcome = oracle.session.run(target, model, str(attempt), timeout)
        if outcome.kind is Kind.HANG and timeout < full:
            raise BudgetSpent  # A run that the deadline cut short is no hang.
        if outcome.status is not Status.PASS:
            break
    return outcome
