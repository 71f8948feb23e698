"""The toolchain's part in a repair: runs of small and whole models, each with the options of its shipment."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bisect_nn.errors import InputError
from bisect_nn.failure import Classifier, Outcome, Status, events
from bisect_nn.failure.accuracy import Fault
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.session import Session
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.precision.formats import FLOAT32
from bisect_nn.repair.shipment import Shipment
from bisect_nn.text.units import counted
from bisect_nn.toolchain.cache_keys import cache_scope, variant_key
from bisect_nn.toolchain.config import Config

Present = Callable[[Candidate], Candidate | None]
"""Gives a model the form that the toolchain needs, such as one with every shape declared."""


class Refused(Exception):
    """The backend does not take the options, whatever the model."""


@dataclass(frozen=True)
class Ran:
    """The run that decides how a shipment does."""

    shipment: Shipment
    model: Candidate
    """What the toolchain was given."""
    outcome: Outcome
    config: Config
    text: str
    """The result in words that follow `the whole model`."""

    @property
    def passes(self) -> bool:
        return self.outcome.status is Status.PASS

    @property
    def failing(self) -> Failing:
        return Failing(self.model, self.outcome)

    @property
    def share_offloaded(self) -> float:
        count, total = self.outcome.observation.offloaded or (1, 1)
        return count / max(total, 1)


class Runs:
    def __init__(
        self,
        session: Session,
        classifier: Classifier,
        scope: str,
        present: Present,
        given: Sequence[Candidate],
    ) -> None:
        """`given` is the user's model with each sample, on all of which a whole model must pass."""
        self.session, self.toolchain = session, session.runner.toolchain
        self._classifier, self._scope, self._present, self._given = classifier, scope, present, given
        self.repeats = 1
        """How often a model must pass, which is more than once for a flaky failure."""
        self.whole_runs = 0
        """The runs of a whole model that were really made."""

    def small(self, model: Candidate, options: Mapping[str, str], like: Ran, timeout: float) -> Outcome:
        """Run a small model as the failing one was run, but for these options. Raises BudgetSpent and Refused."""
        config = replace(like.config, options={**like.config.options, **options})
        with self.session_with(config) as session:
            for attempt in range(self.repeats):
                if (outcome := self._run(session, model, attempt, timeout)).status is not Status.PASS:
                    break
        return outcome

    def whole(self, shipment: Shipment) -> Ran | None:
        """The first run that does not pass, or else the first. Raises BudgetSpent and Refused.

        None if the model has no form for this toolchain.
        """
        config, first = self._config_for(shipment, shipment.options), None
        with self.counting_as_whole(), self.session_with(config) as session:
            for model in self.forms(shipment):
                if model is None:
                    return None
                for attempt in range(self.repeats):
                    ran = self.judged(shipment, model, self._run(session, model, attempt, None), config)
                    if not ran.passes:
                        return ran
                    first = first or ran
        return first

    def afresh(self, shipment: Shipment, model: Candidate, options: Mapping[str, str]) -> Ran:
        """One run whatever is stored, of a model that stands for the shipment's. Raises BudgetSpent and Refused."""
        config = self._config_for(shipment, options)
        with self.counting_as_whole(), self.session_with(config) as session:
            return self.judged(shipment, model, session.run_afresh(model, self.classifier_for(model)), config)

    def forget(self) -> None:
        self.session.forget_runs(self._scope)

    @contextlib.contextmanager
    def counting_as_whole(self) -> Iterator[None]:
        before = self.session.budget.runs
        try:
            yield
        finally:
            self.whole_runs += self.session.budget.runs - before

    def _config_for(self, shipment: Shipment, options: Mapping[str, str]) -> Config:
        """A changed model's numbers are worth a look even if the user did not ask for --compare."""
        given = self.toolchain.config
        unasked = bool(shipment.made) and self.toolchain.returns_outputs and not given.compares
        return replace(given, options={**given.options, **options}, compare=given.compare or unasked)

    def judged(self, shipment: Shipment, model: Candidate, outcome: Outcome, config: Config) -> Ran:
        """Unless the user asked for a comparison, only wrong numbers in float32 are a failure."""
        seen, remark = outcome.observation, ""
        if config.compares and not self.toolchain.config.compares and outcome.status is not Status.PASS:
            # In 8 or 16 bits, a whole network often strays past any general tolerance.
            if (
                outcome.mismatch
                and self.toolchain.precision == FLOAT32
                and outcome.fault is not Fault.PRECISION
            ):
                return Ran(shipment, model, outcome, config, f"runs, but with {outcome.summary}")
            remark = f", but check its accuracy: {outcome.summary}" if outcome.mismatch else ""
            quiet = seen.without(events.OutputMismatch, events.Uncompared)
            outcome, config = self.classifier_for(model).classify(quiet), config.without_comparing()
        if outcome.status is not Status.PASS:
            verb = "fails otherwise" if outcome.status is Status.FAIL else "gets no verdict"
            return Ran(shipment, model, outcome, config, f"{verb}: {outcome.summary}")
        text = f"passes on {seen.version or 'the toolchain'}"
        text += f" ({counted(self.repeats, 'run')})" if self.repeats > 1 else ""
        text += " with outputs that agree with the reference" if config.compares else remark
        return Ran(shipment, model, outcome, config, text)

    def classifier_for(self, model: Candidate) -> Classifier:
        own = self.session.runner.classifier(model)
        return replace(self._classifier.masking(own.names), words=self._classifier.words.joined(own.words))

    @contextlib.contextmanager
    def oracle_for(self, ran: Ran) -> Iterator[Oracle]:
        """An oracle whose target is this run's failure, on the toolchain with this run's options."""
        with self.session_with(ran.config, self.session.runner.jobs) as session:
            classifier = replace(self.classifier_for(ran.model), refusal=ran.outcome.refusal)
            if not classifier.meets_match(ran.outcome.observation):
                classifier = replace(classifier, match=None)
            scope = cache_scope(session.runner.toolchain, ran.outcome)
            failing = Failing(replace(ran.model, exact_form=None), ran.outcome)
            yield Oracle(session, Target(failing, classifier, scope, repeats=self.repeats), saw_a_pass=True)

    def forms(self, shipment: Shipment) -> Iterator[Candidate | None]:
        """What the toolchain gets for each sample."""
        for number, given in enumerate(self._given):
            one = shipment.on(given) if number else shipment
            model = self._present(one.model) if one else None
            if model and shipment.approximates and not shipment.is_split:
                model = replace(model, exact_form=given)
            yield model

    @contextlib.contextmanager
    def session_with(self, config: Config, jobs: int = 1) -> Iterator[Session]:
        if config == self.toolchain.config:
            yield self.session
            return
        try:
            with self.session.with_config(config, jobs) as session:
                yield session
        except InputError as error:
            raise Refused(str(error)) from None

    def _run(self, session: Session, model: Candidate, attempt: int, timeout: float | None) -> Outcome:
        label = f"repair {variant_key(session.runner.toolchain)} {attempt}"
        return session.run_unless_stored(self._scope, model, label, self.classifier_for(model), timeout)
