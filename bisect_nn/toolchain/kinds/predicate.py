"""A Python function as the toolchain. It runs in nnbisect's own process, with no sandbox or timeout."""

import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from bisect_nn.failure import Observation, events
from bisect_nn.graph.candidate import Candidate
from bisect_nn.toolchain.config import Config, Predicate
from bisect_nn.toolchain.files import MODEL
from bisect_nn.toolchain.kinds.base import Slot, Start, Toolchain
from bisect_nn.toolchain.kinds.packing import ScriptWriter


class PredicateToolchain(Toolchain):
    name = "predicate"
    has_setup = False
    is_identifiable = False

    def __init__(self, config: Config, predicate: Predicate) -> None:
        super().__init__(config)
        self._predicate = predicate

    def open_slots(self, jobs: int) -> Sequence[Slot]:
        """Only one, since the user's function need not be thread-safe."""
        return [_PredicateSlot(self._predicate, self.config.inferences)]

    def fingerprint(self) -> str:
        return ""

    def write_files(self, candidate: Candidate | None, folder: Path, timeout: float) -> None:
        assert candidate is not None
        candidate.save(folder / MODEL)

    def pack(self, bundle: Path, script: ScriptWriter) -> None:
        return None


@dataclass(frozen=True)
class _PredicateSlot(Slot):
    predicate: Predicate
    calls: int

    def observe(
        self, candidate: Candidate | None, timeout: float, start: Start, cancel: threading.Event | None
    ) -> Observation:
        assert candidate is not None
        with tempfile.TemporaryDirectory(prefix="nnb-") as folder:
            candidate.save(Path(folder, MODEL))
            model = onnx.load(Path(folder, MODEL))
        started = time.monotonic()
        event = (
            events.PredicateTrue("the predicate returned True")
            if any(self.predicate(model) for _ in range(self.calls))
            else events.Completed()
        )
        return Observation(0, "", time.monotonic() - started, [event])

    def close(self) -> None:
        pass
