"""What pinning a model's dynamic shapes did for it. The user ships a file, and not nnbisect's copy of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisect_nn.failure import Classifier, Outcome, Status
from bisect_nn.failure.offload import Offload
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.types import shape_text
from bisect_nn.graph.ir.values import flatten
from bisect_nn.graph.printing import printable
from bisect_nn.inputs import Opened
from bisect_nn.toolchain.check import RunOnce


@dataclass(frozen=True)
class FormResult:
    """How one form of the model does."""

    passes: bool
    summary: str
    offload: Offload | None

    @classmethod
    def of(cls, outcome: Outcome) -> "FormResult":
        verb = {Status.FAIL: "fails: ", Status.PASS: ""}.get(outcome.status, "gets no verdict: ")
        summary = verb + outcome.summary
        if outcome.is_not_exercised or outcome.refusal:
            summary = (
                "is not offloaded" if outcome.observation.stayed_on_cpu else "falls back to the CPU in part"
            )
        return cls(outcome.status is Status.PASS, summary, outcome.observation.offload)

    def __str__(self) -> str:
        return self.summary + (f" ({self.offload})" if self.offload else "")


@dataclass(frozen=True)
class Pinned:
    """The toolchain was given a copy of the model with real sizes in place of its dynamic ones."""

    shapes: Mapping[str, Sequence[int]]
    result: FormResult
    as_given: FormResult | None
    """How the user's file does. None if that was not run."""
    model: Path | None = None
    """Where the copy is written. It has the user's weights and names."""

    def lines(self) -> Iterator[str]:
        shapes = " ".join(
            f"{printable(name)}:{shape_text(tuple(shape))}" for name, shape in self.shapes.items()
        )
        if self.as_given:
            yield f"the file as given, with its dynamic shapes, {self.as_given}"
        yield f"with shapes pinned at {shapes}, it {self.result}"
        if self.model:
            yield f"the pinned model is {self.model}; all its sizes are those of this sample"


class FormRuns:
    """Runs forms of a model, and remembers how the pinned one and the file as given did."""

    def __init__(self, opened: Opened, run: RunOnce) -> None:
        self._opened, self._run = opened, run
        self._pinned: tuple[Candidate, Classifier, Outcome] | None = None
        self._as_given: Outcome | None = None

    def run(self, form: Candidate, classifier: Classifier) -> Outcome:
        outcome = self._run(form, classifier)
        if self._opened.has_pinned(form):
            self._pinned, self._as_given = (form, classifier, outcome), None
        else:
            self._as_given = outcome
        return outcome

    @property
    def pinned_outcome(self) -> Outcome | None:
        return self._pinned[2] if self._pinned else None

    def as_given(self) -> Outcome | None:
        """How the file does where a pinned form has been run. That takes a run, unless it has had one."""
        if self._pinned and not self._as_given:
            form, classifier, _ = self._pinned
            self._as_given = self._run(self._opened.as_given(form), classifier)
        return self._as_given if self._pinned else None

    def pinning(self, try_as_given: bool) -> tuple[Pinned, Candidate] | None:
        """The pinned form and what it did, unless it changed nothing or does not concern the accelerator."""
        if self._pinned is None:
            return None
        form, _, outcome = self._pinned
        if not (form.annotated or outcome.observation.offload):
            return None
        given = self.as_given() if try_as_given else self._as_given
        result = FormResult.of(outcome)
        if given and str(FormResult.of(given)) == str(result):
            return None
        shapes = {name: list(value.shape) for name, value in flatten(form.samples[0])}
        return Pinned(shapes, result, FormResult.of(given) if given else None), form
