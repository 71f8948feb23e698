"""Keep the smallest model that shows the target's failure, and the other failures met on the way."""

from collections.abc import Generator, Iterable, Iterator

from bisect_nn.failure import Outcome, Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.drift import has_drifted
from bisect_nn.oracle.learner import Learner
from bisect_nn.oracle.oracle import Judged, Oracle
from bisect_nn.oracle.problem import Build, Probe
from bisect_nn.oracle.steadiness import Steadiness
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.search import Ask, first

_MAX_OTHERS = 20
# A search that has seen this many passes in a row, with many nodes left, may be missing a rare failure.
_LONG_STREAK, _STREAK_IF_FLAKY, _MANY_NODES = 30, 5, 8


class Revised(Exception):
    """What the runs have taught changes an earlier verdict. `Shrinker.recover` finds the new best."""


class Flaky(Exception):
    """The best model has passed, so the passes of smaller ones prove little."""


class OtherFailures:
    """The smallest model so far for each failure that is not a target."""

    def __init__(self) -> None:
        self._found: list[Failing] = []

    def __iter__(self) -> Iterator[Failing]:
        return iter(self._found)

    def clear(self) -> None:
        self._found.clear()

    def add(self, failing: Failing) -> None:
        for at, known in enumerate(self._found):
            if known.signature.matches(failing.signature) or _reads_alike(known, failing):
                if failing.model.smaller_than(known.model):
                    self._found[at] = failing
                return
        if len(self._found) < _MAX_OTHERS:
            self._found.append(failing)

    def reread(self, target: Target) -> list[Failing]:
        """Read each with all that is known now. Those that prove to be the target are taken out and returned."""
        found, self._found = [target.reread(failing) for failing in self._found], []
        same = [failing for failing in found if target.verdict(failing.outcome) is Verdict.SAME]
        for failing in found:
            if not any(failing is one for one in same):
                self.add(failing)
        return same


def _reads_alike(one: Failing, other: Failing) -> bool:
    """Whether a person would take the two for one failure, as they differ only in what is not shown."""
    mine, theirs = one.signature, other.signature
    letters = {"".join(filter(str.isalpha, failing.outcome.summary)) for failing in (one, other)}
    same_headline = mine.cause == theirs.cause and len(letters) == 1
    return bool(mine.cause) and (same_headline or mine.loose() == theirs.loose())


class Shrinker:
    """The implementation of `Problem`, which passes work on."""

    def __init__(self, oracle: Oracle, others: OtherFailures | None = None) -> None:
        self.oracle = oracle
        self.others = OtherFailures() if others is None else others
        self.smallest = oracle.target.original
        self.unanswered = 0
        """How many candidates got no verdict, not counting those that the toolchain would not offload at all."""
        self.passes = 0
        """How many of the candidates that it asked about have passed."""
        self.learner = Learner(oracle)
        self.steadiness = Steadiness()
        self.knows_rate = False
        """True once the failure's rate has been looked into."""
        self._step = ""
        self._rejected = OtherFailures()
        self._pardoned: list[Failing] = []
        self._streak = 0
        self._anchor = self.smallest
        """The first model with the nodes of the best. A mismatch is held to its size there."""

    @property
    def best(self) -> Candidate:
        return self.smallest.model

    @property
    def best_outcome(self) -> Outcome:
        return self.smallest.outcome

    def begin(self, step: str) -> None:
        """Name the step that the progress line shows from now on."""
        self._step = step
        self.oracle.session.progress.step(step, self.best.node_count)

    def go_on_from(self, failing: Failing) -> None:
        """Make this the best, even if it is larger. A search backtracks with it."""
        self._anchor = failing
        self._adopt(failing)

    def start_over(self) -> None:
        """Go back to the original, and drop what the runs so far seemed to show."""
        self.steadiness, self.knows_rate, self._streak = Steadiness(), False, 0
        self.others.clear()
        self.go_on_from(self.oracle.target.original)

    def _adopt(self, failing: Failing) -> None:
        if failing.model.node_count != self.best.node_count:
            self._anchor = failing
        self.smallest = failing
        self.begin(self._step)

    def asker(self, build: Build[Probe], sideways: bool = False) -> Ask[Probe]:
        def smaller(probe: Probe) -> Candidate | None:
            candidate = build(probe)
            if not (candidate and (sideways or candidate.smaller_than(self.best))):
                return None
            return None if candidate.is_broken_unlike(self.oracle.target.original.model) else candidate

        def ask(probes: Iterable[Probe]) -> Generator[tuple[Probe, Verdict], None, None]:
            for judged in self.judge(probes, smaller):
                verdict = judged.verdict
                if verdict is Verdict.SAME and has_drifted(
                    self.smallest if sideways else self._anchor, judged.failing, sideways
                ):
                    verdict = Verdict.OTHER
                if verdict is Verdict.SAME:
                    self._adopt(judged.failing)
                elif judged.verdict is Verdict.OTHER and not sideways:
                    self._rejected.add(judged.failing)
                if judged.candidate:
                    self.steadiness.observe(judged.candidate, verdict, self.best)
                self.passes += verdict is Verdict.PASSES
                self._learn(judged)
                self._watch_streak(verdict)
                yield judged.probe, verdict

        return ask

    def offer(self, candidates: Iterable[Candidate | None]) -> bool:
        return first(self.asker(lambda candidate: candidate), candidates) is not None

    def recover(self, last: Failing) -> None:
        """Go on from the smallest model that still shows the failure: `last`, a rejected one, or the original."""
        target = self.oracle.target
        last, pardoned, self._pardoned = target.reread(last), self._pardoned, []
        self.go_on_from(last if target.verdict(last.outcome) is Verdict.SAME else target.original)
        models = sorted((failing.model for failing in pardoned), key=lambda model: model.node_count)
        self.offer(models)

    def judge(self, probes: Iterable[Probe], build: Build[Probe]) -> Generator[Judged[Probe], None, None]:
        """Like `Oracle.judge`, but for parts of the user's model, whose other failures are worth keeping."""
        for judged in self.oracle.judge(probes, build):
            if judged.verdict is Verdict.OTHER:
                self.others.add(judged.failing)
            elif judged.verdict is Verdict.UNDECIDED and judged.outcome:
                self.unanswered += not judged.outcome.observation.stayed_on_cpu
            yield judged

    def _learn(self, judged: Judged[Probe]) -> None:
        if not self.learner.learn(judged):
            return
        target = self.oracle.target
        self.smallest = target.reread(self.smallest)
        self._pardoned += self._rejected.reread(target)
        misjudged = self.others.reread(target)
        if misjudged or self._pardoned or target.verdict(self.best_outcome) is not Verdict.SAME:
            raise Revised

    def _watch_streak(self, verdict: Verdict) -> None:
        self._streak = 0 if verdict is Verdict.SAME else self._streak + (verdict is Verdict.PASSES)
        target = self.oracle.target
        if self.knows_rate or target.is_hang or self.best.node_count <= _MANY_NODES:
            return
        if self._streak >= (_LONG_STREAK if target.repeats == 1 else _STREAK_IF_FLAKY):
            self.knows_rate = True
            again = (verdict for verdict, _ in self.oracle.repeat(self.best, ["repeat 0", "repeat 1"]))
            if target.repeats > 1 or Verdict.PASSES in again:
                raise Flaky
