"""`nnbisect run`: one verdict on one model."""

from dataclasses import dataclass

from bisect_nn.failure import Outcome, Signature, Status
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.inputs.opening import ModelSource
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.check import check_model
from bisect_nn.toolchain.config import Config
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

    @classmethod
    def of(cls, outcome: Outcome) -> "RunResult":
        seen = outcome.observation
        failed = outcome.status is Status.FAIL
        return cls(failed, outcome.summary, outcome.signature, seen.log, seen.version, seen.seconds)


def run_once(
    model: ModelSource, spec: InputSpec, config: Config, notify: Notify, control: bool = True, passes: int = 1
) -> Outcome:
    """A failure, or the last of this many passes. Raises ToolchainError if the toolchain gives neither."""
    with Workspace() as workspace, Runner.open(config, notify=notify) as runner:
        opened = open_model(model, workspace, spec, notify)
        require_sdk(runner)
        forms = (form for _ in range(passes) for form in opened.candidates(runner.toolchain.static_shapes))
        checked = check_model(runner, forms, control=control)
    for other in checked.unmatched:
        notify(f"sample {other.sample + 1} fails, but its log does not have what --match asks for")
    if checked.fails_as_asked and opened.sample_count > 1:
        notify(f"sample {checked.sample + 1} of {opened.sample_count} is the first that fails")
    if checked.fails_as_asked and opened.pins_shapes and checked.model.proto is opened.bare.proto:
        notify("this is the model as the file has it, with its dynamic shapes")
    if checked.outcome.status is Status.PASS:
        for doubt in runner.toolchain.doubts_about_a_pass(checked.outcome.observation):
            notify(doubt)
    return require_verdict(checked.outcome)
