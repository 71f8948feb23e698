"""Runs on another backend, or on the same one with other options."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from bisect_nn.failure import Outcome
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.session import Session
from bisect_nn.oracle.target import Target
from bisect_nn.toolchain.cache_keys import variant_key
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds.base import Start


class Variant:
    """Its runs count against the same budget, and are stored in the target's scope under labels of their own."""

    def __init__(self, session: Session, target: Target) -> None:
        self.toolchain, self.classifier = session.runner.toolchain, target.classifier
        self._session, self._target = session, target
        self._key = variant_key(self.toolchain)

    @classmethod
    @contextlib.contextmanager
    def open(cls, main: Session, target: Target, config: Config) -> Iterator["Variant"]:
        with main.with_config(config) as session:
            # What is known of one toolchain's harmless lines says nothing of another's.
            same = session.runner.toolchain.name == main.runner.toolchain.name
            classifier = (
                replace(target.classifier, match=config.match, least_offload=config.least_offload)
                if same
                else replace(session.runner.classifier(), words=target.classifier.words)
            )
            yield cls(session, replace(target, classifier=classifier))

    def run(self, candidate: Candidate, timeout: float, attempt: int = 0) -> Outcome:
        """Raises BudgetSpent."""
        return self._session.run(
            self._target, candidate, f"variant {self._key} {attempt}", timeout, Start.COLD
        )
