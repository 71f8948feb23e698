"""The failure that a reduction looks for."""

from dataclasses import dataclass, replace

from bisect_nn.failure import Classifier, Kind, Outcome, Signature, Status, Verdict
from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.rates import passes_needed
from bisect_nn.graph.candidate import Candidate

# Wrong numbers must stay this many tolerances wrong, or a quarter as wrong as at first if that is less.
_CLEARLY_WRONG = 10.0


@dataclass(frozen=True)
class Failing:
    """A model, and the run in which it failed."""

    model: Candidate
    outcome: Outcome

    @property
    def signature(self) -> Signature:
        assert self.outcome.signature is not None
        return self.outcome.signature


@dataclass(frozen=True)
class Target:
    """An immutable failure to look for. Learning more about the failure makes a new target."""

    original: Failing
    classifier: Classifier
    scope: str
    """The part of the run cache that holds its runs."""
    control_seconds: float = 0.0
    """How long a trivial model takes, if one has been run."""
    repeats: int = 1
    """How many passing runs a candidate needs to count as passing. One matching failure is always proof."""
    required_frame: str = ""
    """If set, a crash counts only once gdb has shown this top frame."""

    @property
    def signature(self) -> Signature:
        return replace(self.original.signature, frame=self.required_frame or self.original.signature.frame)

    @property
    def is_hang(self) -> bool:
        return self.original.outcome.kind is Kind.HANG

    def verdict(self, outcome: Outcome) -> Verdict:
        if outcome.status is Status.PASS or outcome.fault is Fault.PRECISION:
            return Verdict.PASSES
        if outcome.signature is None or (outcome.kind is Kind.HANG and not self.is_hang):
            return Verdict.UNDECIDED
        if not (
            self.signature.matches(outcome.signature) and self.classifier.meets_match(outcome.observation)
        ):
            return Verdict.OTHER
        if outcome.fault is Fault.UNKNOWN and self.original.outcome.fault is Fault.TOOLCHAIN:
            return Verdict.UNDECIDED
        # An error barely over the tolerance is rounding noise, and following it leads away from the bug.
        wrong_enough = outcome.severity >= min(self.original.outcome.severity / 4, _CLEARLY_WRONG)
        return Verdict.SAME if wrong_enough else Verdict.PASSES

    def with_failure_rate(self, failures: int, runs: int) -> "Target":
        """Ask for as many passes as this rate calls for, and never for fewer than before."""
        return replace(self, repeats=max(self.repeats, passes_needed(failures, runs)))

    def read_with(self, classifier: Classifier) -> "Target":
        """The same failure, as a classifier that has learnt more reads it."""
        learnt = replace(self, classifier=classifier)
        return replace(learnt, original=learnt.reread(self.original))

    def reread(self, failing: Failing) -> Failing:
        """An earlier run, read with all that is known now."""
        classifier = self.classifier.masking(failing.model.maskable_names)
        return Failing(failing.model, classifier.classify(failing.outcome.observation))

    def followed_by(self, failing: Failing) -> "Target":
        """The target for another failure of the same toolchain. It shares this one's stored runs and log noise."""
        classifier = replace(self.classifier, refusal=failing.outcome.refusal)
        return Target(failing, classifier, self.scope, self.control_seconds)
