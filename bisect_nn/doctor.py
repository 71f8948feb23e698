"""Check that a toolchain works at all."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from bisect_nn.errors import NnbisectError, ToolchainError
from bisect_nn.failure import Status
from bisect_nn.graph.workspace import Workspace
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.control import require_verdict
from bisect_nn.toolchain.manifest import Backend, built_in_backends
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.trivial import trivial_models


@dataclass(frozen=True)
class Checkup:
    device: str
    version: str
    stages: Sequence[str]


@dataclass(frozen=True)
class Installed:
    backend: Backend
    version: str | None
    """None if the toolchain was not found."""
    problem: str


def check_toolchain(config: Config, notify: Callable[[str], None]) -> Iterator[Checkup]:
    """Take a trivial model through every stage, on each device. Raises ToolchainError, which names the fix."""
    for device in config.devices or [""]:
        own = replace(config, devices=[device] if device else (), device_wait=0, match=None)
        with Workspace() as workspace, Runner(own, notify=notify) as runner:
            trivial = next(trivial_models(workspace))
            outcome = require_verdict(runner.run(trivial, runner.classifier(trivial)))
        seen = outcome.observation
        if outcome.status is Status.FAIL:
            tail = "".join(f"\n  {line}" for line in seen.log.strip().splitlines()[-15:])
            raise ToolchainError(f"a trivial model fails: {outcome.summary}{tail}")
        stages = [str(event["name"]) for event in seen.events if event.get("event") == "stage"]
        yield Checkup(next(iter(runner.config.devices), ""), seen.version, list(dict.fromkeys(stages)))


def survey(python: str | None = None) -> list[Installed]:
    """Every built-in backend, and whether its toolchain is found."""

    def look(backend: Backend) -> Installed:
        try:
            with Runner(Config(backend=backend.name, python=python)) as runner:
                outcome = runner.locate()
        except NnbisectError as error:
            return Installed(backend, None, str(error))
        found = outcome.status is Status.PASS or bool(outcome.observation.version)
        problem = "" if outcome.status is Status.PASS else outcome.summary
        return Installed(backend, outcome.observation.version if found else None, problem)

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(look, built_in_backends().values()))
