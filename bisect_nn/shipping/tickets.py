"""Write a bundle for each distinct cause that a fix has met. These get what the model has left of the budget."""

from collections.abc import Iterator, Sequence

from bisect_nn.errors import NnbisectError
from bisect_nn.failure.accuracy import Fault
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.oracle.spot_checks import StaleCache
from bisect_nn.reduction.plan import LEAST_RUNS
from bisect_nn.reduction.result import Reduction
from bisect_nn.reduction.single_failure import CauseReducer
from bisect_nn.repair.runs import Ran, Runs
from bisect_nn.shipping.result import Ticket


def write_tickets(failures: Sequence[Ran], runs: Runs, reducer: CauseReducer) -> list[Ticket]:
    tickets: list[Ticket] = []
    for ran in _distinct(failures):
        try:
            result = _reduced(ran, runs, reducer, len(tickets) + 1)
            tickets.append(Ticket(result.failure, result.bundle, result.archive, result.safe_to_post))
        except (
            BudgetSpent,
            StaleCache,
            NnbisectError,
        ) as error:  # It must not hide the model that is written.
            reason = (
                str(error)
                or "the budget ran out, or the toolchain has changed. The same command goes on from here"
            )
            runs.session.progress.note(f"there is no bundle for '{ran.outcome.summary}': {reason}")
    reducer.discard_after(len(tickets))
    return tickets


def _distinct(failures: Sequence[Ran]) -> Iterator[Ran]:
    """The precision is no vendor's fault. A crash with no message says too little to be taken for an earlier one."""
    for at, ran in enumerate(failures):
        signature = ran.failing.signature
        is_known = signature.cause and any(signature.matches(one.failing.signature) for one in failures[:at])
        if ran.outcome.fault is not Fault.PRECISION and not is_known:
            yield ran


def _reduced(ran: Ran, runs: Runs, reducer: CauseReducer, number: int) -> Reduction:
    if not runs.session.budget.allows(LEAST_RUNS):
        raise BudgetSpent
    with runs.oracle_for(ran) as oracle:
        oracle.session.progress.say(f"reducing for a bundle: {ran.outcome.summary}")
        _, result = reducer.reduce(Shrinker(oracle), number)
        oracle.session.mark_finished(oracle.target)
    return result
