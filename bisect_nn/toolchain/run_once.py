"""`nnbisect run`: one verdict on one model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisect_nn.failure import Outcome, Signature, Status
from bisect_nn.failure.accuracy import Accuracy, Fault
from bisect_nn.failure.offload import Offload
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.inputs.opening import ModelSource
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.check import check_model, with_control
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.pinning import FormRuns, Pinned
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import require_sdk, require_verdict


@dataclass(frozen=True)
class RunResult:
    failed: bool
    summary: str
    signature: Signature | None
    log: str
    version: str
    seconds: float
    same_as_bundle: bool | None = None
    """For a replay that fails: whether it is the failure that the bundle reports."""
    offload: Offload | None = None
    """None if the backend cannot know, or failed before it had placed the nodes."""
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)
    """With `compare`, how near each output is to the reference's."""
    pinned: Pinned | None = None
    notes: Sequence[str] = ()
    cause: Fault | None = None
    """For wrong numbers, whose fault they are."""
    why: str = ""
    """What shows that."""

    @classmethod
    def of(cls, outcome: Outcome, pinned: Pinned | None = None) -> "RunResult":
        seen = outcome.observation
        failed = outcome.status is Status.FAIL
        result = cls(failed, outcome.summary, outcome.signature, seen.log, seen.version, seen.seconds)
        result = replace(result, cause=outcome.fault, why=outcome.mismatch.why if outcome.mismatch else "")
        return replace(result, offload=seen.offload, accuracy=seen.accuracy, pinned=pinned)


def run_once(
    model: ModelSource,
    spec: InputSpec,
    config: Config,
    notify: Notify,
    control: bool = True,
    passes: int = 1,
    hand_over: Callable[[Candidate], Path | None] | None = None,
) -> tuple[Outcome, Pinned | None]:
    """A failure, or the last of this many passes. Raises ToolchainError if the toolchain gives neither.

    With `hand_over`, a model whose shapes were pinned is also run as it is, and the pinned one is written.
    """
    with Workspace() as workspace, Runner.open(config, notify=notify) as runner:
        opened = open_model(model, workspace, spec, notify)
        require_sdk(runner)
        static, offload = runner.toolchain.static_shapes, config.least_offload is not None
        forms = (form for _ in range(passes) for form in opened.candidates(static, offload))
        runs, pinned = FormRuns(opened, runner.run), None
        checked = check_model(runner, forms, runs.run, control=False)
        if control:
            checked = with_control(runner, checked, runner.run)
        require_verdict(checked.outcome)
        if hand_over and (found := runs.pinning(try_as_given=True)):
            pinned = replace(found[0], model=hand_over(found[1]))
    for other in checked.unmatched:
        notify(f"sample {other.sample + 1} fails, but its log does not have what --match asks for")
    if checked.fails_as_asked and opened.sample_count > 1:
        notify(f"sample {checked.sample + 1} of {opened.sample_count} is the first that fails")
    if checked.fails_as_asked and opened.pins_shapes and not (pinned or opened.has_pinned(checked.model)):
        notify("this is the model as the file has it, with its dynamic shapes")
    if tie := checked.outcome.observation.tie_note:
        notify(tie)
    if checked.outcome.status is Status.PASS:
        for doubt in runner.toolchain.doubts_about_a_pass(checked.outcome.observation):
            notify(doubt)
    return checked.outcome, pinned
