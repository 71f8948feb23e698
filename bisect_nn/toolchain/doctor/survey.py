"""Find out which of the built-in and packaged backends have their toolchain installed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bisect_nn.errors import NnbisectError
from bisect_nn.failure import Status
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.registry.lookup import built_in_backends, packaged_backend, packaged_names
from bisect_nn.toolchain.registry.manifest import Backend
from bisect_nn.toolchain.runner import Runner


@dataclass(frozen=True)
class Installed:
    backend: Backend
    version: str | None
    """None if the toolchain was not found."""
    problem: str


def survey(python: str | None = None) -> list[Installed]:
    """Every built-in or packaged backend, and whether its toolchain is found."""

    def look(backend: Backend) -> Installed:
        try:
            with Runner.open(Config(backend=backend.name, python=python)) as runner:
                outcome = runner.locate()
        except NnbisectError as error:
            return Installed(backend, None, str(error))
        found = outcome.status is Status.PASS or bool(outcome.observation.version)
        problem = "" if outcome.status is Status.PASS else outcome.summary
        return Installed(backend, outcome.observation.version if found else None, problem)

    def look_up(name: str) -> Installed:
        try:
            return look(packaged_backend(name))
        except NnbisectError as error:
            return Installed(Backend(name, Path(), summary="its package is broken"), None, str(error))

    with ThreadPoolExecutor(4) as threads:
        return [*threads.map(look, built_in_backends().values()), *threads.map(look_up, packaged_names())]
