"""What was seen of one run, before any judgement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bisect_nn.failure.accuracy import Accuracy
from bisect_nn.failure.events import Event, Offloaded, OutputAccuracy, Stage, Tie, Version
from bisect_nn.failure.offload import CpuNode, Offload

Wanted = TypeVar("Wanted", bound=Event)


@dataclass(frozen=True)
class Observation:
    """The run cache stores these and not verdicts, so that better log rules apply to old runs too."""

    status: int
    log: str
    seconds: float
    events: Sequence[Event] = ()

    def all(self, kind: type[Wanted]) -> list[Wanted]:
        return [event for event in self.events if isinstance(event, kind)]

    def last(self, kind: type[Wanted]) -> Wanted | None:
        return next(reversed(self.all(kind)), None)

    def without(self, *kinds: type[Event]) -> "Observation":
        return replace(self, events=[event for event in self.events if not isinstance(event, kinds)])

    @property
    def stage(self) -> str:
        return (self.last(Stage) or Stage()).name

    @property
    def version(self) -> str:
        return (self.last(Version) or Version()).text

    @property
    def offloaded(self) -> tuple[int, int] | None:
        """Nodes on the accelerator, and all nodes, as the toolchain counts them."""
        event = self.last(Offloaded)
        return (event.count, event.total) if event else None

    @property
    def offload(self) -> Offload | None:
        if (event := self.last(Offloaded)) is None:
            return None
        cpu = [CpuNode(node.name, node.op_type, node.reason) for node in event.cpu]
        return Offload(event.count, event.total, event.partitions if event.count else 0, cpu)

    @property
    def accuracy(self) -> dict[str, Accuracy]:
        """For each compared output, the worst of the run's inferences."""
        worst_last = sorted(self.all(OutputAccuracy), key=lambda event: -event.sqnr_db)
        worst = {e.output: Accuracy(e.sqnr_db, e.cosine, e.max_abs) for e in worst_last}
        return {event.output: worst[event.output] for event in self.all(OutputAccuracy)}

    @property
    def tie_note(self) -> str:
        """What was left out of the comparison for a tie, if anything was."""
        return next((tie.message for tie in self.all(Tie) if tie.message), "")

    @property
    def stayed_on_cpu(self) -> bool:
        """Whether the toolchain reported that the accelerator took no node."""
        return self.offloaded is not None and self.offloaded[0] == 0
