"""Tell a broken setup from a model's failure."""

from collections.abc import Callable

from bisect_nn.errors import ToolchainError, UnreadableModelError
from bisect_nn.failure import Outcome, Status
from bisect_nn.graph.candidate import Candidate
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.trivial import trivial_models


def require_verdict(outcome: Outcome) -> Outcome:
    """Return a pass or a failure, and raise ToolchainError for anything else."""
    if outcome.status is Status.SETUP:
        raise ToolchainError(outcome.summary)
    if outcome.status is Status.UNDECIDED:
        raise ToolchainError(f"no verdict on the model: {outcome.summary}{_why_not_offloaded(outcome)}")
    return outcome


def _why_not_offloaded(outcome: Outcome) -> str:
    offload = outcome.observation.offload
    if not (offload and outcome.is_not_exercised):
        return ""
    said = (f" ({node.op_type} {node.name!r}: {node.reason})" for node in offload.cpu if node.reason)
    return f"{next(said, '')}. With --require-offload all, that is a failure to list in full and to reduce."


def require_sdk(runner: Runner) -> None:
    """Raise if the toolchain has an SDK that is missing or does not start. No model is needed for that."""
    if runner.toolchain.needs_sdk:
        require_verdict(runner.locate())


def require_accelerator(model: Candidate, run: Callable[[Candidate], Outcome]) -> None:
    """Raise if no trivial model is offloaded either. No node of `model` could then be blamed for its fallback."""
    for trivial in trivial_models(model.workspace, like=model.proto):
        if not run(trivial).observation.stayed_on_cpu:
            return
    raise ToolchainError(
        "nothing of the model is offloaded, and nor is a lone Conv or Relu of the same opset, so no node is to "
        "blame. Check the backend's options, and whether the accelerator takes float models of this opset."
    )


def control_run(
    model: Candidate, failure: Outcome, run: Callable[[Candidate], Outcome]
) -> tuple[Candidate, Outcome]:
    """A trivial model that does not fail as `model` did, and its run. Raises if they all do."""

    def alike(outcome: Outcome) -> bool:
        return bool(outcome.signature and failure.signature and failure.signature.matches(outcome.signature))

    for trivial in trivial_models(model.workspace, like=model.proto):
        if (outcome := run(trivial)).status is Status.SETUP:
            raise ToolchainError(outcome.summary)
        if not alike(outcome):
            return trivial, outcome
    if run(next(trivial_models(model.workspace))).status is Status.PASS:
        opsets = ", ".join(str(entry.version) for entry in model.proto.opset_import if not entry.domain)
        raise UnreadableModelError(
            f"the toolchain fails on any model of IR version {model.proto.ir_version} and opset {opsets}, and "
            f"passes an older one. Export with an older opset, or upgrade the toolchain. It said: {failure.summary}"
        )
    tail = "\n".join(f"  {line}" for line in outcome.observation.log.strip().splitlines()[-8:])
    raise ToolchainError(
        "the setup is at fault, not the model: the toolchain fails in the same way on a trivial model "
        f"({outcome.summary})." + (f" Its log ends:\n{tail}" if tail else "")
    )
