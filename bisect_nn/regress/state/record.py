"""The result of a run, in the form that is stored and compared from night to night."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from bisect_nn.failure import Classifier, Outcome, Signature, Status
from bisect_nn.failure.accuracy import Accuracy
from bisect_nn.failure.masking import find_names, plain
from bisect_nn.regress.state.placement import Placement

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
    """A failure has none only when it is a decline that no reduction can follow, such as a lost verdict."""
    words: tuple[str, ...] = ()
    """The model's names that were masked in the signature and could as well be the vendor's own words."""
    offloaded: tuple[int, int] | None = None
    version: str = ""
    seconds: float = 0.0
    log: str = ""
    fault: Blocker | None = None
    placement: Placement | None = None
    as_given: Placement | None = None
    """The placement of the user's file, which differs where its shapes were pinned for the run."""
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)
    plain: "RunRecord | None" = None
    """For a decline from the baseline, the run as it would be judged by itself."""

    @classmethod
    def of(cls, outcome: Outcome, classifier: Classifier, version: str) -> "RunRecord":
        seen, names = outcome.observation, classifier.vocabulary.names
        placement = Placement.of(seen, classifier)
        return cls(
            outcome.status,
            outcome.summary,
            outcome.signature,
            tuple(name for name, _ in find_names(outcome.evidence, filter(str.isalpha, names))),
            seen.offloaded,
            version,
            seen.seconds,
            "" if outcome.status is Status.PASS else plain(seen.log)[-_LOG_TAIL:],
            placement=placement,
            as_given=placement,
            accuracy=seen.accuracy,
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
            "accuracy": {name: Accuracy(**one) for name, one in table.get("accuracy", {}).items()},
            "plain": table.get("plain") and cls.from_json(table["plain"]),
            **{key: table.get(key) and Placement.from_json(table[key]) for key in ("placement", "as_given")},
        }
        if table["offloaded"] and not converted["placement"]:  # Format 1 has only the counts.
            converted["placement"] = Placement(*table["offloaded"])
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
    def worst_accuracy(self) -> Accuracy | None:
        return min(self.accuracy.values(), key=lambda one: one.sqnr_db, default=None)

    def alike(self, other: "RunRecord", same_model: bool = False) -> bool:
        """Whether the two are the same result, whichever model or release each came from."""
        if not (self.failed and other.failed):
            return self.status is other.status
        if self.signature is None or other.signature is None:
            return (self.signature, self.offloaded) == (other.signature, other.offloaded)
        return self.signature.matches(
            other.signature, across_releases=True, names={*self.words, *other.words}, same_model=same_model
        )


Attempts = tuple[RunRecord, ...]
"""The runs of one cell in one night."""
