"""Run one model on as few releases as it takes to find where it begins to fail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_nn.errors import InputError, NoFailureError, ToolchainError, UnreadableModelError
from bisect_nn.failure import Signature
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, Opened, open_model
from bisect_nn.inputs.opening import ModelSource
from bisect_nn.search.bisect_with_skips import Mark, bisect_with_skips
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.check import check_model
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.setup_checks import require_verdict
from bisect_nn.versions.releases import Release


@dataclass(frozen=True)
class TriedRelease:
    release: str
    answer: Mark
    summary: str
    version: str = ""
    """The version as the toolchain itself reports it."""
    python: str | None = None
    sdk: str | None = None


@dataclass(frozen=True)
class Boundary:
    last_good: TriedRelease
    first_bad: TriedRelease
    between: Sequence[str]
    """Skipped releases, any of which may be the true first bad one."""
    signature: str
    releases: int
    tried: Sequence[TriedRelease]


def find_boundary(
    model: ModelSource,
    spec: InputSpec,
    releases: Sequence[Release],
    passes: int,
    any_failure: bool,
    progress: Progress,
) -> Boundary:
    """A release is good only after `passes` passes. One failure is proof."""
    if passes < 1:
        raise InputError("--passes must be 1 or more.")
    with Workspace() as workspace:
        bisection = _Bisection(
            open_model(model, workspace, spec, progress.note), releases, passes, any_failure, progress
        )
        good, bad = bisect_with_skips(*bisection.ends(), bisection.ask)
    assert bisection.target is not None
    between = [release.name for release in releases[good + 1 : bad]]
    tried = [bisection.probes[at] for at in sorted(bisection.probes)]
    return Boundary(
        bisection.probes[good], bisection.probes[bad], between, bisection.target.loose(), len(releases), tried
    )


class _Bisection:
    def __init__(
        self, model: Opened, releases: Sequence[Release], passes: int, any_failure: bool, progress: Progress
    ) -> None:
        self._model, self._releases, self._passes = model, releases, passes
        self._any_failure, self._progress = any_failure, progress
        self.probes: dict[int, TriedRelease] = {}
        self.target: Signature | None = None

    def ends(self) -> tuple[int, int]:
        """The outermost releases that can be judged. They are run too, since the user may be wrong about them."""
        positions = range(len(self._releases))
        bad = next((at for at in reversed(positions) if self.ask(at) is not Mark.SKIP), None)
        if bad is None:
            raise ToolchainError(f"no release could be judged.{self._skips()}")
        if self.probes[bad].answer is Mark.GOOD:
            if bad < positions[-1]:
                raise ToolchainError(f"the last release that could be judged passes.{self._skips()}")
            raise NoFailureError(
                f"the model does not fail on {self.probes[bad].release}, which should be the bad end. "
                "If its numbers are wrong, add --compare."
            )
        good = next((at for at in positions[:bad] if self.ask(at) is not Mark.SKIP), None)
        if good is None:
            raise ToolchainError(f"nothing before {self.probes[bad].release} could be judged.{self._skips()}")
        if self.probes[good].answer is Mark.BAD:
            raise InputError(
                f"{self.probes[good].release} fails too, so there is no good end to start from. "
                f"Begin with an earlier release.{self._skips()}"
            )
        return good, bad

    def ask(self, at: int) -> Mark:
        release = self._releases[at]
        self._progress.say(f"trying {release.name}")
        self.probes[at] = probe = self._probe(release)
        self._progress.say(f"{release.name}: {probe.answer.value}: {probe.summary}")
        return probe.answer

    def _skips(self) -> str:
        skipped = [probe for _, probe in sorted(self.probes.items()) if probe.answer is Mark.SKIP]
        return "".join(f"\n  skipped {probe.release}: {probe.summary}" for probe in skipped)

    def _probe(self, release: Release) -> TriedRelease:
        problems: list[ToolchainError] = []
        try:
            for config in release.setups():
                try:
                    return self._judge(release, config)
                except UnreadableModelError:
                    raise
                except ToolchainError as error:
                    problems.append(error)
        except UnreadableModelError as error:
            problems = [error]
        except ToolchainError as error:
            problems.append(error)
        return TriedRelease(release.name, Mark.SKIP, str(problems[0]).partition("\n")[0])

    def _judge(self, release: Release, config: Config) -> TriedRelease:
        """Raises if a failure is the setup's, or if the release cannot read such a model at all."""
        with Runner.open(config, notify=self._progress.note) as runner:
            forms = list(
                self._model.first_forms(
                    runner.toolchain.static_shapes, runner.config.least_offload is not None
                )
            )
            checked = check_model(runner, forms * self._passes)
        outcome = require_verdict(checked.outcome)
        tried = TriedRelease(
            release.name, Mark.BAD, outcome.summary, outcome.observation.version, config.python, config.sdk
        )
        if outcome.signature is None:
            return replace(tried, answer=Mark.GOOD)
        if not checked.fails_as_asked:
            return replace(
                tried, answer=Mark.SKIP, summary=f"fails, but not as --match asks: {tried.summary}"
            )
        self.target = self.target or outcome.signature
        if outcome.signature.matches(self.target, across_releases=True) or self._any_failure or config.match:
            return tried
        # Another failure may hide this one, so the release is neither good nor bad.
        return replace(
            tried, answer=Mark.SKIP, summary=f"fails otherwise (see --any-failure): {tried.summary}"
        )
