"""Try a remedy on the small model, which is cheap, before the whole model is run with it."""

from enum import Enum, auto

from bisect_nn.failure import Outcome, Status
from bisect_nn.failure.accuracy import Fault
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import frozen
from bisect_nn.oracle.target import Target
from bisect_nn.oracle.timeouts import TimeoutPolicy
from bisect_nn.repair.advance import is_same
from bisect_nn.repair.remedy import Pattern, Remedy
from bisect_nn.repair.runs import Ran, Refused, Runs
from bisect_nn.repair.shipment import Builder
from bisect_nn.repair.tries import Tries


class Screening(Enum):
    PASSES = auto()
    NOT_RUN = auto()
    FAILS_OTHERWISE = auto()
    """Shrinking can give the small model a second fault, so this does not rule the remedy out."""
    RULED_OUT = auto()


class Screener:
    def __init__(self, runs: Runs, tries: Tries) -> None:
        self._runs, self._tries = runs, tries

    def screen(self, remedy: Remedy, ran: Ran, pattern: Pattern | None) -> tuple[Screening, str]:
        """The result, and for a remedy that is ruled out, why. Raises BudgetSpent and OutOfTries."""
        if not (pattern and remedy.screen):
            return Screening.NOT_RUN, ""
        small, options = pattern.small, {**self._runs.toolchain.options, **ran.shipment.options}
        shipment = Builder(small, options).build(remedy.placed(small, [{at: at for at in small.index.units}]))
        if shipment is None:
            # A rule over several nodes may need a neighbour that the small model has lost.
            return (Screening.NOT_RUN, "") if remedy.at else (Screening.RULED_OUT, "")
        model = shipment.model
        if small.annotated and model is not small:
            model = frozen(model, annotate=True) or model
        self._tries.spend(whole=False)
        self._runs.session.progress.step(f"small model: {remedy.text}")
        try:
            outcome = self._runs.small(model, shipment.options, ran, self._timeout(ran))
        except Refused as refusal:
            return Screening.RULED_OUT, f"it is refused by the backend: {refusal}"
        if outcome.status is Status.PASS or outcome.fault is Fault.PRECISION:
            return Screening.PASSES, ""
        if self._is_alike(ran, outcome):
            return Screening.RULED_OUT, "the reduced model still fails"
        return Screening.FAILS_OTHERWISE, ""

    def fails_alike(self, part: Candidate, ran: Ran) -> bool:
        return self._is_alike(ran, self._runs.small(part, {}, ran, self._timeout(ran)))

    def _is_alike(self, ran: Ran, outcome: Outcome) -> bool:
        return is_same(ran.outcome, outcome) and outcome.fault is not Fault.PRECISION

    def _timeout(self, ran: Ran) -> float:
        """A hang says nothing of how long a pass takes, so then the wait is the full one."""
        target = Target(ran.failing, self._runs.classifier_for(ran.model), "")
        policy = TimeoutPolicy(ran.config.timeout, target)
        return policy.full if target.is_hang else policy.candidate
