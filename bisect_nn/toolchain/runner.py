"""Run candidates on a toolchain, several at once if it has several slots."""

import contextlib
import math
import queue
import threading
from collections.abc import Iterator
from dataclasses import replace

from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.failure import Classifier, Kind, Observation, Outcome, Status, events
from bisect_nn.graph.candidate import Candidate
from bisect_nn.text.progress import Notify, ignore
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.installing import installations
from bisect_nn.toolchain.kinds import Toolchain, toolchain_for
from bisect_nn.toolchain.kinds.base import Cancelled, Slot, Start
from bisect_nn.toolchain.vocabulary import vocabulary_of

# A device may restart for reasons of its own, so a reboot counts as a failure only when it repeats.
_REBOOTS = 3
_LOCATE_TIMEOUT = 120.0


class Runner:
    """It is safe to call from several threads."""

    def __init__(self, toolchain: Toolchain, jobs: int = 1, notify: Notify = ignore) -> None:
        self.toolchain, self.config, self._notify = toolchain, toolchain.config, notify
        self._slots = list(toolchain.open_slots(jobs))
        self.jobs = min(jobs, len(self._slots))
        self._free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
        for slot in self._slots:
            self._free.put(slot)

    @classmethod
    def open(cls, config: Config, jobs: int = 1, notify: Notify = ignore) -> "Runner":
        return cls(
            toolchain_for(cls._installed(config, notify) if config.install else config, notify), jobs, notify
        )

    @classmethod
    def _installed(cls, config: Config, notify: Notify) -> Config:
        setups = installations(config, notify)
        first = next(setups)
        if config.install is True:
            return first
        with cls.open(first) as runner:
            found = runner.locate()
        is_about_numpy = (
            found.status is not Status.PASS and "numpy" in (found.summary + found.observation.log).lower()
        )
        return next(setups) if is_about_numpy else first

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._slots:
            self._slots.pop().close()

    def classifier(self, candidate: Candidate | None = None) -> Classifier:
        """The classifier for runs of this model."""
        classifier = self.toolchain.classifier
        if candidate is None:
            return classifier
        return replace(classifier, names=candidate.maskable_names, words=vocabulary_of(candidate))

    def locate(self) -> Outcome:
        """Look for the toolchain, without a model. The observation has its version."""
        if not self.toolchain.reports_version:
            return Outcome(Status.PASS, Observation(0, "", 0), "passes")
        classifier = replace(self.classifier(), match=None, least_offload=None)
        return self._classified(classifier, None, _LOCATE_TIMEOUT, Start.COLD, None)

    def warm_up(self, cancel: threading.Event) -> None:
        """Start the warm worker of one free slot. Raises Cancelled."""
        with self._slot() as slot:
            slot.warm_up(cancel)

    def run(
        self,
        candidate: Candidate,
        classifier: Classifier,
        timeout: float | None = None,
        start: Start = Start.COLD,
        cancel: threading.Event | None = None,
        longest_wait: float = math.inf,
    ) -> Outcome:
        """Run once. This waits out a lost device or a busy licence, and raises ToolchainError if that lasts."""
        timeout = timeout or self.config.full_timeout
        waited, pause, reboots = 0.0, 0.25, 0
        while True:
            outcome = self._classified(classifier, candidate, timeout, start, cancel)
            reboots += outcome.kind is Kind.REBOOT
            if not outcome.retry and (outcome.kind is not Kind.REBOOT or reboots >= _REBOOTS):
                return outcome
            if outcome.retry and (waited >= self.config.device_wait or waited + pause > longest_wait):
                raise ToolchainError(
                    f"{outcome.summary.rstrip('.')}. Gave up after waiting {waited:.0f} s. "
                    "When that is mended, the same command goes on where it stopped."
                )
            if not waited:
                self._notify(f"{outcome.summary.rstrip('.')}; waiting to try again")
            if (cancel or threading.Event()).wait(pause):
                raise Cancelled
            waited, pause = waited + pause, min(pause * 2, 10)

    def _classified(
        self,
        classifier: Classifier,
        candidate: Candidate | None,
        timeout: float,
        start: Start,
        cancel: threading.Event | None,
    ) -> Outcome:
        with self._slot() as slot:
            seen = slot.observe(candidate, timeout, start, cancel)
        # A driver that refuses one of the user's options reports bad usage, and no broken setup.
        if (refusal := seen.last(events.SetupError)) and refusal.usage:
            raise InputError(refusal.message)
        return classifier.classify(seen)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[Slot]:
        slot = self._free.get()
        try:
            yield slot
        finally:
            self._free.put(slot)
