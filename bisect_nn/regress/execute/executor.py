"""The executor, which runs jobs one at a time on the machine that has the toolchain."""

import contextlib
import threading
from dataclasses import replace
from functools import partial

from bisect_nn.bundle.source import ModelOrBundle, located
from bisect_nn.errors import NnbisectError, ToolchainError, UnreadableModelError
from bisect_nn.failure import Status
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import Opened
from bisect_nn.reduction.pipeline import reduce_model
from bisect_nn.reduction.result import Reduction
from bisect_nn.regress.execute.health import CheckedToolchain
from bisect_nn.regress.execute.jobs import CellJob, NotReduced, ReduceJob, ToolchainHealth
from bisect_nn.regress.execute.models import opened
from bisect_nn.regress.state.baseline import same_result
from bisect_nn.regress.state.declines import held_to
from bisect_nn.regress.state.placement import Placement
from bisect_nn.regress.state.record import Attempts, Blocker, RunRecord
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.cache_keys import config_key
from bisect_nn.toolchain.check import Checked, check_model, with_control
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds.base import Cancelled
from bisect_nn.toolchain.pinning import FormRuns
from bisect_nn.toolchain.registry.lookup import built_in_backends
from bisect_nn.toolchain.runner import Runner


class Executor:
    """It keeps a workspace, and a runner for each toolchain, since starting either costs a process."""

    def __init__(self, cancel: threading.Event | None = None) -> None:
        self._cancel = cancel
        self._stack = contextlib.ExitStack()
        self._workspace = self._stack.enter_context(Workspace())
        self._toolchains: dict[str, CheckedToolchain] = {}

    def close(self) -> None:
        self._stack.close()

    def check(self, config: Config) -> ToolchainHealth:
        return self._toolchain(config).health

    def run(self, job: CellJob) -> Attempts:
        toolchain = self._toolchain(job.toolchain.config)
        health, own_runner = toolchain.health, toolchain.runner
        if health.problem or own_runner is None:
            return (RunRecord.none(health.problem, health.fault, health.version),)
        if health.version != job.version and own_runner.toolchain.reports_version:
            return (_other_version(health.version, job),)
        try:
            with (
                opened(job.model, self._workspace) as (source, model),
                _runner_for(source, own_runner, job) as runner,
            ):
                return _attempts(job, toolchain, runner, model, source.passes_needed)
        except Cancelled:
            raise
        except UnreadableModelError as error:
            return (RunRecord.none(error, Blocker.TOOLCHAIN, health.version),)
        except ToolchainError as error:
            # If the toolchain is lost for good, the other models need not each wait for it.
            toolchain.check()
            return (RunRecord.none(error, Blocker.TOOLCHAIN, health.version),)
        except OSError as error:
            return (RunRecord.none(error, Blocker.TOOLCHAIN, health.version),)
        except Exception as error:  # Whatever one model does to the harness, the others still run.
            return (RunRecord.none(_reason(error), Blocker.INPUT, health.version),)

    def _toolchain(self, config: Config) -> CheckedToolchain:
        key = config_key(config)
        if key not in self._toolchains:
            toolchain = CheckedToolchain(config, self._workspace, self._cancel)
            self._stack.callback(toolchain.close)
            toolchain.check()
            self._toolchains[key] = toolchain
        return self._toolchains[key]


def reduce_one(job: ReduceJob) -> Reduction | NotReduced:
    try:
        with located(job.model.path, job.model.spec) as source:
            config = _config(job.toolchain.config, source, ours=False)
            return reduce_model(source.path, source.spec, config, job.plan, job.folder, Progress())
    except Exception as error:  # The night's verdicts stand without this bundle.
        return NotReduced(_reason(error))


def _attempts(
    job: CellJob, toolchain: CheckedToolchain, runner: Runner, model: Opened, passes: int
) -> Attempts:
    """Run a cell once if it does as expected, and otherwise again until the change is confirmed."""
    run = partial(toolchain.run, runner)
    static, offload = runner.toolchain.static_shapes, runner.config.least_offload is not None
    attempts: list[RunRecord] = []
    while len(attempts) <= job.reruns:
        forms = (form for _ in range(passes) for form in model.first_forms(static, offload))
        runs = FormRuns(model, run)
        checked = check_model(runner, forms, runs.run, control=False)
        # Any failure is news here, so a later sample with no verdict must not hide one.
        if checked.outcome.status is Status.UNDECIDED and checked.unmatched:
            checked = checked.unmatched[0]
        if (seen := checked.outcome.observation.version) and toolchain.health.version not in ("", seen):
            return (_other_version(seen, job),)
        attempts.append(_record(checked, runs, job.version))
        first, record = (held_to(attempts[at], job.accepted) for at in (0, -1))
        if len(attempts) == 1:
            if same_result(job.expected, record) if job.expected else record.passed:
                break
            # This raises if the setup has broken since it was checked, or if it rejects the model's opset.
            with_control(runner, checked, run)
        if not record.decided or record.status is not first.status:
            break
    return tuple(attempts)


def _record(checked: Checked, runs: FormRuns, version: str) -> RunRecord:
    """A file whose shapes were pinned is also run as it is, or an export with new dynamic axes would look healthy."""
    record, pinned = RunRecord.of(checked.outcome, checked.classifier, version), runs.pinned_outcome
    if not (pinned and pinned.observation.offload and (given := runs.as_given())):
        return record
    placement, as_given = (Placement.of(one.observation, checked.classifier) for one in (pinned, given))
    if placement and not as_given and given.status is Status.FAIL:  # The toolchain refuses the whole file.
        as_given = Placement(0, placement.total)
    return replace(record, placement=placement, as_given=as_given)


def _runner_for(
    source: ModelOrBundle, own: Runner, job: CellJob
) -> contextlib.AbstractContextManager[Runner]:
    config = _config(own.config, source, job.ours)
    return contextlib.nullcontext(own) if config == own.config else Runner.open(config)


def _config(config: Config, source: ModelOrBundle, ours: bool) -> Config:
    """A bundle is judged as it says, but always by the suite's toolchain: its own script is never run."""
    bundle = source.bundle
    if bundle is None:
        return config
    backend = built_in_backends().get(bundle.backend) if ours and config.backend == bundle.backend else None
    if backend:
        # Options that name the original's nodes and tensors give way to the repro's own.
        naming = {key for key, option in backend.options.items() if option.type != "text"}
        config = replace(config, options={k: v for k, v in config.options.items() if k not in naming})
    return source.config(config, trust=backend is not None)


def _other_version(found: str, job: CellJob) -> RunRecord:
    reason = f"this run met {found}, but the night began with {job.version}"
    return RunRecord.none(reason, Blocker.TOOLCHAIN, found)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, NnbisectError | OSError) else f"nnbisect itself failed: {error!r}"
