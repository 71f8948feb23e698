"""The one routine that checks a model, for reduce, run, replay, regress and versions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from bisect_nn.failure import Classifier, Kind, Outcome, Status
from bisect_nn.failure.offload import Refusal
from bisect_nn.graph.candidate import Candidate
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import control_run

RunOnce = Callable[[Candidate, Classifier], Outcome]


@dataclass(frozen=True)
class Checked:
    """The run that decides a model's verdict."""

    sample: int
    model: Candidate
    outcome: Outcome
    classifier: Classifier
    """It knows the model's names, and after a control run the lines that any model gets."""
    unmatched: Sequence["Checked"] = ()
    """The runs that failed without what --match asks for."""
    control_seconds: float = 0.0
    """How long a trivial model takes, if one has been run and did not fail."""

    @property
    def fails_as_asked(self) -> bool:
        wanted, found = self.classifier.refusal, self.outcome.refusal
        if wanted and not (found and wanted.matches(found)):
            return False
        return self.outcome.status is Status.FAIL and self.classifier.meets_match(self.outcome.observation)


def check_model(
    runner: Runner,
    forms: Iterable[tuple[int, Candidate]],
    run: RunOnce | None = None,
    control: bool = True,
    refusal: Refusal | None = None,
) -> Checked:
    """Run these forms of a model, each with the number of its sample, until one fails or gets no verdict.

    A failure without what --match asks for, or other than `refusal`, does not end the search, and stands only if
    nothing else is found. Nor does the file as given end it by staying on the CPU, once its pinned form has
    passed. If every form passes, the last one stands. With `control`, a failure is checked as `with_control` does.
    """
    run = run or runner.run
    unmatched: list[Checked] = []
    latest: Checked | None = None
    for sample, model in forms:
        classifier = replace(runner.classifier(model), refusal=refusal)
        before, latest = latest, Checked(sample, model, run(model, classifier), classifier)
        is_second_form = before and before.sample == sample and before.model.digest != model.digest
        if before and is_second_form and latest.outcome.is_not_exercised:
            latest = before
            continue
        if latest.fails_as_asked or latest.outcome.status not in (Status.PASS, Status.FAIL):
            found = latest
            break
        if latest.outcome.status is Status.FAIL:
            unmatched.append(latest)
    else:
        assert latest is not None
        found = unmatched[0] if unmatched else latest
    found = replace(found, unmatched=unmatched)
    return with_control(runner, found, run) if control else found


def with_control(runner: Runner, checked: Checked, run: RunOnce) -> Checked:
    """Raise if a trivial model fails in the same way. Otherwise read the failure again without that model's noise."""
    if checked.outcome.status is not Status.FAIL or not runner.toolchain.has_setup:
        return checked
    if checked.outcome.kind is Kind.FALLBACK:  # The toolchain ran, and its log has no part in the signature.
        return checked
    # If the trivial model does not fail in the same way, the toolchain runs, whatever program it misses.
    classifier = replace(checked.classifier, is_known_to_run=True)
    trivial, control = control_run(
        checked.model,
        checked.outcome,
        lambda trivial: run(trivial, classifier.masking(trivial.maskable_names)),
    )
    if control.status is Status.FAIL:
        return checked
    quieter = classifier.ignoring(control.observation, runner.classifier(trivial).vocabulary)
    outcome = quieter.classify(checked.outcome.observation)
    return replace(checked, outcome=outcome, classifier=quieter, control_seconds=control.observation.seconds)
