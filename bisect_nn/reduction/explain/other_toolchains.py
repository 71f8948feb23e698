"""The reduced model on onnxruntime's CPU, and on the backends that --also names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bisect_nn.bundle.explanation import Elsewhere
from bisect_nn.errors import NnbisectError
from bisect_nn.failure import Status
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import frozen
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.variant import Variant
from bisect_nn.reduction.explain.allowance import Allowance
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.registry.lookup import find_backend

_WORDS = {Status.PASS: "passes", Status.FAIL: "fails"}


class OtherToolchains:
    """A failure that is rare here may be as rare there, so a pass takes as many runs as on the toolchain."""

    def __init__(self, oracle: Oracle, model: Candidate, redact: Callable[[str], str]) -> None:
        self._oracle, self._session, self._model, self._redact = oracle, oracle.session, model, redact
        self.found: list[Elsewhere] = []

    def also(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys(names):
            try:
                self._run(self._session.runner.toolchain.config_for(name), "{name} ({version})")
            except BudgetSpent:
                self._session.progress.note(f"the budget left no run for --also {name}")

    def onnxruntime(self, allowance: Allowance) -> None:
        """Run on nnbisect's own onnxruntime, so that the answer does not depend on the toolchain's environment."""
        main = self._session.runner.config
        config = Config(
            backend="ort", compare=main.compares, memory=main.memory, base=main.base, repeat=main.repeat
        )
        try:
            if (
                allowance.take()
                and self._run(config, "{version} on the CPU") is Status.FAIL
                and allowance.take()
            ):
                plain = replace(config, options={"opt_level": "none"})
                self._run(plain, "{version} on the CPU, optimisations off")
        except BudgetSpent:
            allowance.end()

    def _run(self, config: Config, title: str) -> Status:
        model, name = self._model, find_backend(str(config.backend), Path(config.base)).name
        try:
            with Variant.open(self._session, self._oracle.target, config) as variant:
                form = frozen(model, annotate=True) if variant.toolchain.static_shapes else model
                for attempt in range(self._oracle.target.repeats):
                    outcome = variant.run(form or model, self._oracle.timeouts.full, attempt)
                    if outcome.status is not Status.PASS:
                        break
        except NnbisectError as error:
            self.found.append(Elsewhere(name, "no verdict", self._redact(str(error))))
            return Status.UNDECIDED
        version = self._redact(outcome.observation.version)
        self.found.append(
            Elsewhere(
                title.format(name=name, version=version) if version else name,
                _WORDS.get(outcome.status, "no verdict"),
                "" if outcome.status is Status.PASS else self._redact(outcome.summary),
            )
        )
        return outcome.status
