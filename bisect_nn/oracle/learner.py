"""Refine the target's signature from the runs that the search makes anyway."""

from dataclasses import replace

from bisect_nn.failure import Status, Verdict
from bisect_nn.failure.near_matches import NearMatches
from bisect_nn.failure.statements import Vocabulary
from bisect_nn.oracle.oracle import Judged, Oracle
from bisect_nn.oracle.problem import Probe
from bisect_nn.oracle.target import Failing

# After this many near matches in all, one is run again, to see what changes from run to run.
_RERUN_AFTER = (2, 8)
_MOST_KEPT = 30


class Learner:
    """A passing run shows which lines are harmless, and near matches show which words vary."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        classifier = oracle.target.classifier
        self._near = NearMatches(classifier.vocabulary, any_word=classifier.match is not None)
        self._rejected: dict[str, Failing] = {}

    def learn(self, judged: Judged[Probe]) -> bool:
        """Returns whether the oracle now reads logs differently."""
        target, outcome = self._oracle.target, judged.outcome
        classifier = target.classifier
        if judged.candidate and outcome and outcome.status is Status.PASS:
            classifier = classifier.ignoring(outcome.observation, Vocabulary(judged.candidate.maskable_names))
        elif judged.verdict is Verdict.OTHER and self._is_new_near_match(judged.failing):
            failing = self._rejected[judged.failing.model.digest] = judged.failing
            learnt = self._near.across_models(classifier.learnt, target.signature, failing.signature)
            if learnt == classifier.learnt and len(self._rejected) in _RERUN_AFTER:
                for _, again in self._oracle.repeat(failing.model, ["again"]):
                    learnt = self._near.across_runs(
                        learnt, failing.signature, again.signature or failing.signature
                    )
            classifier = replace(classifier, learnt=learnt)
        if classifier.learnt == target.classifier.learnt:
            return False
        self._oracle.retarget(target.read_with(classifier))
        return True

    def near_matches(self) -> list[Failing]:
        """The models that were rejected for a near match which all that is known now does not explain."""
        target = self._oracle.target
        reread = (target.reread(failing) for failing in self._rejected.values())
        return [one for one in reread if self._near.is_near(target.signature, one.signature)]

    def _is_new_near_match(self, failing: Failing) -> bool:
        is_new = failing.model.digest not in self._rejected and len(self._rejected) < _MOST_KEPT
        target = self._oracle.target
        return (
            is_new
            and target.classifier.meets_match(failing.outcome.observation)
            and self._near.is_near(target.signature, failing.signature)
        )
