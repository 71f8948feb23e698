"""What was seen of one run, before any judgement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Event = Mapping[str, Any]


@dataclass(frozen=True)
class Observation:
    """The run cache stores these, so that better log rules apply to old runs too.

    Besides the driver's own events there are those of the harness: `hang`, `out_of_memory`, `orphan`,
    `null_build`, `mismatch` and `setup_error`.
    """

    status: int
    log: str
    seconds: float
    events: Sequence[Event] = ()

    def last(self, name: str) -> Event | None:
        return next((event for event in reversed(self.events) if event.get("event") == name), None)

    @property
    def stage(self) -> str:
        return str((self.last("stage") or {}).get("name", "run"))

    @property
    def version(self) -> str:
        return str((self.last("version") or {}).get("text", ""))

    @property
    def commands(self) -> list[list[str]]:
        return [[str(word) for word in e.get("argv", [])] for e in self.events if e.get("event") == "command"]

    @property
    def offloaded(self) -> tuple[int, int] | None:
        """Nodes on the accelerator, and all nodes, as the toolchain counts them."""
        event = self.last("offloaded")
        return (int(event["count"]), int(event["total"])) if event else None
