"""The runs that explaining a result may take, and what counts as a pass there."""

from bisect_nn.failure import Outcome, Status, Verdict

_RUNS = 22


class Allowance:
    """Counts models, each at the full number of runs that its pass would take.

    Cached runs count too, so that a resumed reduction makes the very same ones.
    """

    def __init__(self, repeats: int) -> None:
        # However rare the failure is, one model can be run, which is the one that confirms the blame.
        self._left = max(_RUNS // repeats, 1)
        self.budget_spent = False
        self.cut_short = False
        """True once something was left out."""

    def take(self) -> bool:
        """Whether one more model may be run. If so, it is counted."""
        if self.budget_spent or not self._left:
            self.cut_short = True
            return False
        self._left -= 1
        return True

    def end(self) -> None:
        """Call this when the reduction's own budget has run out."""
        self.budget_spent = self.cut_short = True


def strict_verdict(verdict: Verdict, outcome: Outcome) -> Verdict:
    """The search takes numbers that are only slightly wrong for a pass. A report must not."""
    return Verdict.OTHER if verdict is Verdict.PASSES and outcome.status is Status.FAIL else verdict
