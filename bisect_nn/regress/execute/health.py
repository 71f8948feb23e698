"""Check with a trivial model that a toolchain works, and learn its version."""

import threading
from dataclasses import replace

from bisect_nn.errors import InputError, NnbisectError, ToolchainError
from bisect_nn.failure import Classifier, Observation, Outcome, Status
from bisect_nn.failure.statements import Vocabulary
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.regress.execute.jobs import ToolchainHealth
from bisect_nn.regress.state.record import Blocker
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.cache_keys import nightly_stamp
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.trivial import trivial_models


class CheckedToolchain:
    """A toolchain's runner, with what the latest check found."""

    def __init__(self, config: Config, workspace: Workspace, cancel: threading.Event | None) -> None:
        self._workspace, self._cancel = workspace, cancel
        self._noise: tuple[Observation, Vocabulary] | None = None
        """A run that did not fail, whose lines are therefore harmless, and the words of its model."""
        self.health = ToolchainHealth()
        self.runner: Runner | None = None
        self._progress = Progress()
        try:
            self.runner = Runner.open(config, notify=self._progress.note)
        except NnbisectError as error:
            self.health = _broken(error)

    def close(self) -> None:
        if self.runner:
            self.runner.close()

    def check(self) -> None:
        runner = self.runner
        if runner is None:
            return
        try:
            for trivial in trivial_models(self._workspace):
                classifier = replace(runner.classifier(trivial), least_offload=None)
                outcome = self._run(runner, trivial, classifier)
                if outcome.status is not Status.FAIL:
                    break
            else:
                raise ToolchainError(f"the setup is at fault, as trivial models fail too: {outcome.summary}")
        except NnbisectError as error:
            self.health = _broken(error)
            return
        fingerprint, key = runner.toolchain.fingerprint(), runner.config.cache_key
        reports = runner.toolchain.reports_version
        # A plain command states no version, so its files stand for one.
        version = outcome.observation.version if reports else key or f"build {fingerprint[:8]}"
        stamp = nightly_stamp(fingerprint, version, runner.config)
        is_identified = bool(key or (reports and version))
        self.health = ToolchainHealth(version, stamp, is_identified=is_identified, notes=self._progress.notes)
        self._noise = outcome.observation, runner.classifier(trivial).vocabulary

    def run(self, runner: Runner, candidate: Candidate, classifier: Classifier) -> Outcome:
        """Run once on `runner`, which is this toolchain's own or has a bundle's settings. Raises on a broken setup."""
        outcome = self._run(runner, candidate, classifier)
        if outcome.status is Status.FAIL and self._noise:
            return classifier.ignoring(*self._noise).classify(outcome.observation)
        return outcome

    def _run(self, runner: Runner, candidate: Candidate, classifier: Classifier) -> Outcome:
        outcome = runner.run(candidate, classifier, cancel=self._cancel)
        if outcome.status is Status.SETUP:
            raise ToolchainError(outcome.summary)
        return outcome


def _broken(error: NnbisectError) -> ToolchainHealth:
    return ToolchainHealth(
        problem=str(error), fault=Blocker.INPUT if isinstance(error, InputError) else Blocker.TOOLCHAIN
    )
