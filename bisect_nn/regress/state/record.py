"""The result of a run, in the form that is stored and compared from night to night."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from bisect_nn.failure import Outcome, Signature, Status
from bisect_nn.failure.masking import find_names, plain

_LOG_TAIL = 3000


class Blocker(str, Enum):
    """What has to be mended before there can be a verdict."""

    INPUT = "input"
    TOOLCHAIN = "toolchain"


@dataclass(frozen=True)
class RunRecord:
    status: Status
    summary: str
    signature: Signature | None = None
    """A failure has none only when it is a drop in offloaded nodes."""
    words: tuple[str, ...] = ()
    """The model's names that were masked in the signature and could as well be the vendor's own words."""
    offloaded: tuple[int, int] | None = None
    version: str = ""
    seconds: float = 0.0
    log: str = ""
    fault: Blocker | None = None

    @classmethod
    def of(cls, outcome: Outcome, names: Collection[str], version: str) -> "RunRecord":
        seen = outcome.observation
        return cls(
            outcome.status,
            outcome.summary,
            outcome.signature,
            tuple(name for name, _ in find_names(outcome.evidence, filter(str.isalpha, names))),
            seen.offloaded,
            version,
            seen.seconds,
            "" if outcome.status is Status.PASS else plain(seen.log)[-_LOG_TAIL:],
        )

    @classmethod
    def none(cls, reason: object, fault: Blocker | None, version: str = "") -> "RunRecord":
        return cls(Status.UNDECIDED, str(reason), version=version, fault=fault)

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> "RunRecord":
        signature = table["signature"]
        converted = {
            "status": Status(table["status"]),
            "signature": signature and Signature.from_json(signature),
            "words": tuple(table["words"]),
            "offloaded": table["offloaded"] and tuple(table["offloaded"]),
            "fault": table["fault"] and Blocker(table["fault"]),
        }
        return cls(**{**table, **converted})

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def passed(self) -> bool:
        return self.status is Status.PASS

    @property
    def failed(self) -> bool:
        return self.status is Status.FAIL

    @property
    def decided(self) -> bool:
        return self.passed or self.failed

    @property
    def dropped(self) -> bool:
        return self.failed and self.signature is None

    def alike(self, other: "RunRecord", same_model: bool = False) -> bool:
        """Whether the two are the same result, whichever model or release each came from."""
        if not (self.failed and other.failed):
            return self.status is other.status
        if self.signature is None or other.signature is None:
            return (self.signature, self.offloaded) == (other.signature, other.offloaded)
        return self.signature.matches(
            other.signature, across_releases=True, names={*self.words, *other.words}, same_model=same_model
        )

    def held_to(self, floor: tuple[int, int] | None) -> "RunRecord":
        """Turn this record into a failure if fewer nodes reached the accelerator than in `floor`.

        Toolchains count nodes after their own fusions, so a lower count alone is no drop. The share must
        fall, and more nodes must be left on the CPU.
        """
        if not (floor and self.offloaded) or self.fault or not (self.passed or self.offloaded[0] == 0):
            return self
        (count, total), (before, total_before) = self.offloaded, floor
        fewer = count * total_before < before * total and total - count > total_before - before
        if self.failed or not (fewer or count == 0 < before):
            return self
        summary = f"offloaded nodes dropped from {before} of {total_before} to {count} of {total}"
        return replace(self, status=Status.FAIL, summary=summary)


Attempts = tuple[RunRecord, ...]
"""The runs of one cell in one night."""
