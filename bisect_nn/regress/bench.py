"""Do a night's jobs, one at a time, on the machine that has the toolchain."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisect_nn.errors import InputError, NnbisectError, ToolchainError, UnreadableModelError
from bisect_nn.failure import Observation, Outcome, Status
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.workspace import Workspace
from bisect_nn.inputs import Opened
from bisect_nn.progress import Progress
from bisect_nn.reduction.pipeline import reduce_model
from bisect_nn.regress.content import opened
from bisect_nn.regress.jobs import Attempts, CellJob, Health, Reduced, ReduceJob
from bisect_nn.regress.verdict import Fault, Verdict
from bisect_nn.source import Source, located
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.control import control_run
from bisect_nn.toolchain.manifest import built_in_backends
from bisect_nn.toolchain.runner import Cancelled, Runner
from bisect_nn.toolchain.trivial import trivial_models


@dataclass
class _Rig:
    health: Health
    runner: Runner | None = None
    noise: Observation | None = None
    """A run that did not fail, whose error lines are therefore harmless."""


class Bench:
    """Keeps a workspace, and a runner for each toolchain, since starting either costs a process."""

    def __init__(self, cancel: threading.Event | None = None) -> None:
        self._cancel = cancel
        self._stack = contextlib.ExitStack()
        self._workspace = self._stack.enter_context(Workspace())
        self._rigs: dict[str, _Rig] = {}

    def close(self) -> None:
        self._stack.close()

    def check(self, config: Config) -> Health:
        return self._rig(config).health

    def run(self, job: CellJob) -> Attempts:
        rig = self._rig(job.toolchain.config)
        version = rig.health.version
        if rig.health.problem:
            return (Verdict.none(rig.health.problem, rig.health.fault, version),)
        if version != job.version and rig.runner and rig.runner.config.cmd is None:
            return (_other_version(version, job),)
        try:
            with (
                opened(job.model, self._workspace) as (source, model),
                self._runner(rig, source, job) as runner,
            ):
                return self._attempts(job, rig, runner, model)
        except Cancelled:
            raise
        except UnreadableModelError as error:
            return (Verdict.none(error, Fault.TOOLCHAIN, version),)
        except ToolchainError as error:
            # If it is lost for good, the other models need not each wait for it.
            self._examine(rig)
            return (Verdict.none(error, Fault.TOOLCHAIN, version),)
        except OSError as error:
            return (Verdict.none(error, Fault.TOOLCHAIN, version),)
        except Exception as error:  # whatever one model does to the harness, the others still run
            return (Verdict.none(_reason(error), Fault.INPUT, version),)

    def _rig(self, config: Config) -> _Rig:
        if repr(config) not in self._rigs:
            try:
                rig = _Rig(Health(), self._stack.enter_context(Runner(config)))
            except NnbisectError as error:
                rig = _Rig(_broken(error))
            else:
                self._examine(rig)
            self._rigs[repr(config)] = rig
        return self._rigs[repr(config)]

    def _examine(self, rig: _Rig) -> None:
        runner = rig.runner
        assert runner is not None and runner.toolchain is not None
        try:
            for trivial in trivial_models(self._workspace):
                outcome = self._once(runner, trivial, None)
                if outcome.status is not Status.FAIL:
                    break
            else:
                raise ToolchainError(f"the setup is at fault, as trivial models fail too: {outcome.summary}")
        except NnbisectError as error:
            rig.health = _broken(error)
            return
        fingerprint = runner.toolchain.fingerprint()
        # A plain command states no version, so its files stand for one.
        version = outcome.observation.version or (f"build {fingerprint[:8]}" if runner.config.cmd else "")
        facts = fingerprint, version, replace(runner.config, devices=())
        rig.health = Health(version, hashlib.sha256(repr(facts).encode()).hexdigest())
        rig.noise = outcome.observation

    @contextlib.contextmanager
    def _runner(self, rig: _Rig, source: Source, job: CellJob) -> Iterator[Runner]:
        assert rig.runner is not None
        config = _config(rig.runner.config, source, job.ours)
        if config == rig.runner.config:
            yield rig.runner
        else:
            with Runner(config) as runner:
                yield runner

    def _attempts(self, job: CellJob, rig: _Rig, runner: Runner, model: Opened) -> Attempts:
        attempts: list[Verdict] = []
        while len(attempts) <= job.reruns:
            candidate, outcome = self._all_samples(runner, model, rig.noise)
            if (seen := outcome.observation.version) and rig.health.version not in ("", seen):
                return (_other_version(seen, job),)
            verdict = Verdict.of(outcome, candidate.maskable_names, job.version).held_to(job.floor)
            attempts.append(verdict)
            as_expected = job.expected.alike(verdict) if job.expected else verdict.passed
            if len(attempts) == 1 and as_expected:
                break
            if len(attempts) == 1 and verdict.signature:
                # The setup may have broken since it was checked, or may reject the model's opset.
                control_run(candidate, outcome, lambda trivial: self._once(runner, trivial, rig.noise))
            if not verdict.decided or verdict.status is not attempts[0].status:
                break
        return tuple(attempts)

    def _all_samples(
        self, runner: Runner, model: Opened, noise: Observation | None
    ) -> tuple[Candidate, Outcome]:
        """The first sample that does not pass, or else the last."""
        last = None
        for number, candidate in model.candidates(runner.static_shapes):
            if number != last:
                last, result = number, (candidate, self._once(runner, candidate, noise))
                if result[1].status is not Status.PASS:
                    break
        return result

    def _once(self, runner: Runner, candidate: Candidate, noise: Observation | None) -> Outcome:
        classifier = runner.classifier(candidate)
        outcome = runner.run(candidate, classifier, cancel=self._cancel)
        if outcome.status is Status.SETUP:
            raise ToolchainError(outcome.summary)
        if outcome.status is Status.FAIL and noise:
            return classifier.ignoring(noise).classify(outcome.observation)
        return outcome


def reduce_one(job: ReduceJob) -> Reduced:
    try:
        with located(job.model.path, job.model.spec) as source:
            config = _config(job.toolchain.config, source, ours=False)
            result = reduce_model(source.path, source.spec, config, job.plan, job.folder, Progress())
    except Exception as error:  # the night's verdicts stand without this bundle
        return Reduced(problem=_reason(error))
    return Reduced(tuple(result.culprits), result.nodes_after, result.minimal)


def _config(config: Config, source: Source, ours: bool) -> Config:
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


def _other_version(found: str, job: CellJob) -> Verdict:
    reason = f"this run met {found}, but the night began with {job.version}"
    return Verdict.none(reason, Fault.TOOLCHAIN, found)


def _broken(error: NnbisectError) -> Health:
    return Health(problem=str(error), fault=Fault.INPUT if isinstance(error, InputError) else Fault.TOOLCHAIN)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, NnbisectError | OSError) else f"nnbisect itself failed: {error!r}"
