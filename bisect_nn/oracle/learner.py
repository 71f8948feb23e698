"""Refine the target's signature from the runs that the search makes anyway."""

from dataclasses import replace

from bisect_nn.failure import Classifier, Outcome, Status, Verdict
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
        self._count = 0

    def learn(self, judged: Judged[Probe]) -> bool:
        """Returns whether the oracle now reads logs differently."""
        target, outcome = self._oracle.target, judged.outcome
        classifier = target.classifier
        if judged.candidate and outcome and outcome.status is Status.PASS:
            classifier = classifier.ignoring(outcome.observation, Vocabulary(judged.candidate.maskable_names))
        elif judged.verdict is Verdict.OTHER and self._is_new_near_match(judged.failing):
            failing = judged.failing
            self._keep(failing)
            learnt = self._near.across_models(classifier.learnt, target.signature, failing.signature)
            if learnt == classifier.learnt and self._count in _RERUN_AFTER:
                runs = self._oracle.repeat(failing.model, ["again"])
                return any(self.learn_from_repeat(failing, again) for _, again in runs)
            classifier = replace(classifier, learnt=learnt)
        return self._adopt(classifier)

    def learn_from_repeat(self, first: Failing, again: Outcome) -> bool:
        """The same for two runs of one model."""
        classifier = self._oracle.target.classifier
        learnt = self._near.across_runs(
            classifier.learnt, first.signature, again.signature or first.signature
        )
        return self._adopt(replace(classifier, learnt=learnt))

    def near_matches(self) -> list[Failing]:
        """The models that were rejected for a near match which all that is known now does not explain."""
        target = self._oracle.target
        reread = (target.reread(failing) for failing in self._rejected.values())
        return [one for one in reread if self._near.is_near(target.signature, one.signature)]

    def _adopt(self, classifier: Classifier) -> bool:
        target = self._oracle.target
        if classifier.learnt == target.classifier.learnt:
            return False
        self._oracle.retarget(target.read_with(classifier))
        return True

    def _keep(self, failing: Failing) -> None:
        """Only the smallest are kept, since only models smaller than the result cast doubt on it."""
        self._count += 1
        self._rejected[failing.model.digest] = failing
        if len(self._rejected) > _MOST_KEPT:
            del self._rejected[
                max(self._rejected.values(), key=lambda one: one.model.node_count).model.digest
            ]

    def _is_new_near_match(self, failing: Failing) -> bool:
        is_new = failing.model.digest not in self._rejected
        target = self._oracle.target
        return (
            is_new
            and target.classifier.meets_match(failing.outcome.observation)
            and self._near.is_near(target.signature, failing.signature)
        )
