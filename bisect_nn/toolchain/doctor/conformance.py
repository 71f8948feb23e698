"""Test a toolchain against each assumption, after the setup checks that a reduction makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from bisect_nn.errors import ToolchainError
from bisect_nn.failure import Observation, Outcome, Status, events
from bisect_nn.failure.kinds import MISMATCHES
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.doctor.assumptions import ASSUMPTIONS, Assumption
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import control_run, require_verdict
from bisect_nn.toolchain.trivial import trivial_models

SETUP = "setup"


class Conformance(str, Enum):
    HOLDS = "ok"
    FAILS = "failed"
    UNTESTED = "not tested"


@dataclass(frozen=True)
class CheckReport:
    name: str
    """`SETUP`, or the name of an assumption."""
    device: str
    result: Conformance
    message: str
    runs: Sequence[Observation]


def check_toolchain(config: Config, notify: Notify) -> Iterator[CheckReport]:
    """Each check as it ends, on each device. A device whose setup fails gets no further check."""
    for device in config.devices or [""]:
        own = replace(config, devices=[device] if device else (), device_wait=0, match=None)
        with Workspace() as workspace:
            yield (setup := _check_setup(own, workspace, notify))
            if setup.result is Conformance.HOLDS:
                compare = (
                    own.compare
                    or bool(own.produces)
                    or (not own.stop_after and "{outputs}" in (own.cmd or "{outputs}"))
                )
                with Runner.open(replace(own, compare=compare), notify=notify) as runner:
                    needs_numbers = _hands_back_numbers(own, runner)
                    yield from (_check(one, runner, workspace, needs_numbers) for one in ASSUMPTIONS)


def _check_setup(config: Config, workspace: Workspace, notify: Notify) -> CheckReport:
    runs: list[Observation] = []
    device = next(iter(config.devices), "")

    def recorded(outcome: Outcome) -> Outcome:
        runs.append(outcome.observation)
        return outcome

    try:
        with Runner.open(config, notify=notify) as runner:
            device = next(iter(runner.config.devices), "")
            require_verdict(recorded(runner.locate()))
            trivial = next(trivial_models(workspace))
            outcome = require_verdict(recorded(_run(runner, trivial)))
            if outcome.status is Status.FAIL:
                control_run(trivial, outcome, lambda model: recorded(_run(runner, model)))
                tail = "".join(f"\n  {line}" for line in outcome.observation.log.strip().splitlines()[-15:])
                raise ToolchainError(f"a trivial model fails: {outcome.summary}{tail}")
    except ToolchainError as error:
        return CheckReport(SETUP, device, Conformance.FAILS, str(error), runs)
    seen = outcome.observation
    stages = dict.fromkeys(stage.name for stage in seen.all(events.Stage) if not stage.aside)
    where = f" on {device}" if device else ""
    passes = (
        f"a trivial model passes every stage ({', '.join(stages)})" if stages else "a trivial model passes"
    )
    return CheckReport(
        SETUP, device, Conformance.HOLDS, f"{seen.version or 'the toolchain'}{where}: {passes}", runs
    )


def _hands_back_numbers(config: Config, runner: Runner) -> bool:
    """A user's own command or backend need not write its outputs, unless the user says that it does."""
    command = config.cmd or config.run_cmd or ""
    if config.compares or command:
        return config.compares or "{outputs}" in command
    return runner.toolchain.built_in


def _check(assumption: Assumption, runner: Runner, workspace: Workspace, needs_numbers: bool) -> CheckReport:
    outcomes: list[Outcome] = []
    device = next(iter(runner.config.devices), "")

    def check(result: Conformance, detail: str) -> CheckReport:
        runs = [outcome.observation for outcome in outcomes]
        return CheckReport(assumption.name, device, result, assumption.statement + detail, runs)

    for make in assumption.probes:
        probe = make()
        opened = open_model(probe.model, workspace, InputSpec(data=[probe.inputs]))
        try:
            outcomes.append(
                outcome := _run(runner, next(opened.candidates(runner.toolchain.static_shapes))[1])
            )
        except ToolchainError as error:
            return check(Conformance.FAILS, f": {error}")
        uncompared = outcome.status is Status.UNDECIDED and outcome.observation.last(events.Uncompared)
        if outcome.status is Status.PASS and runner.config.compares:
            return check(Conformance.HOLDS, ", with the right numbers")
        if outcome.status is Status.PASS or (uncompared and not needs_numbers):
            return check(Conformance.HOLDS, " (numbers were not compared)")
        if uncompared or outcome.kind in MISMATCHES:
            return check(Conformance.FAILS, _failure(assumption, outcome))
    if failed := next((outcome for outcome in outcomes if not outcome.is_not_exercised), None):
        return check(Conformance.FAILS, _failure(assumption, failed))
    return check(Conformance.UNTESTED, ": the accelerator took no node of the test's model")


def _run(runner: Runner, model: Candidate) -> Outcome:
    return runner.run(model, runner.classifier(model))


def _failure(assumption: Assumption, outcome: Outcome) -> str:
    return f": {outcome.summary.rstrip('.')}. {assumption.consequence}"
