"""The events of a run, as its driver or the harness reports them.

Each is one JSON object in a driver's events.jsonl and in the run cache. The `tag` and the field names are
those formats, so they never change.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from types import UnionType
from typing import Any, ClassVar, get_args, get_origin

from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.kinds import Kind
from bisect_nn.failure.offload import CpuNode

SETUP_STAGE = "setup"
"""The stage in which a driver looks for its toolchain."""

_BY_TAG: dict[str, type["Event"]] = {}


@dataclass(frozen=True)
class Event:
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str = "") -> None:
        if tag:
            cls.tag, _BY_TAG[tag] = tag, cls

    def to_json(self) -> dict[str, Any]:
        return {"event": self.tag, **dataclasses.asdict(self)}


def parse_events(objects: Iterable[object]) -> Iterator[Event]:
    """Turn JSON objects into typed events.

    A user's driver may add fields of its own, which are ignored, and events of its own, which become `Custom`.
    """
    return (_parsed(given) for given in objects if isinstance(given, dict) and "event" in given)


def _parsed(given: dict[str, Any]) -> Event:
    if (kind := _BY_TAG.get(str(given["event"]))) is None:
        return Custom(given)
    try:
        event: Event = _converted(kind, given)
        return event
    except (TypeError, ValueError):
        # To ignore a report of trouble would let the run pass.
        if issubclass(kind, Trouble):
            return SetupError(f"the driver wrote an event that nnbisect cannot read: {given}")
        return Custom(given)


def _converted(wanted: Any, value: Any) -> Any:
    if isinstance(wanted, UnionType):
        return None if value is None else _converted(get_args(wanted)[0], value)
    if get_origin(wanted) is tuple:
        return tuple(_converted(get_args(wanted)[0], item) for item in value)
    if isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
        return wanted(
            **{f.name: _converted(f.type, value[f.name]) for f in fields(wanted) if f.name in value}
        )
    return wanted(value)


@dataclass(frozen=True)
class Custom(Event):
    """An event that means nothing to nnbisect. It is kept as it came, for `doctor`'s transcript."""

    content: Mapping[str, Any]

    def to_json(self) -> dict[str, Any]:
        return dict(self.content)


# These events report a run's progress.


@dataclass(frozen=True)
class Stage(Event, tag="stage"):
    name: str = "run"
    aside: bool = False
    """True for a short step inside another stage."""


@dataclass(frozen=True)
class Version(Event, tag="version"):
    text: str = ""


@dataclass(frozen=True)
class CommandLine(Event, tag="command"):
    argv: tuple[str, ...] = ()
    """A library call is recorded as one word."""


@dataclass(frozen=True)
class ReportedNode(CpuNode):
    position: int | None = None
    """Its place among the top graph's nodes, `Constant` aside, which identifies a node that has no name."""


@dataclass(frozen=True)
class Offloaded(Event, tag="offloaded"):
    count: int
    total: int
    partitions: int | None = None
    cpu: tuple[ReportedNode, ...] = ()


@dataclass(frozen=True)
class OutputAccuracy(Event, tag="accuracy"):
    """How near one output is to the reference's. Each compared output has one, within the tolerance or not."""

    output: str
    sqnr_db: float
    cosine: float
    max_abs: float
    fault: Fault = Fault.NONE


@dataclass(frozen=True)
class Tie(Event, tag="tie"):
    """Some values follow from a choice among nearly equal ones."""

    message: str = ""
    """Empty if the toolchain chose as the reference did."""


@dataclass(frozen=True)
class Quantized(Event, tag="quantized"):
    """The toolchain runs this ONNX model of the scratch folder, which its quantizer made from the given one."""

    path: str


@dataclass(frozen=True)
class OutputsDropped(Event, tag="outputs_dropped"):
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inferences(Event, tag="inferences"):
    """The toolchain makes all the inferences of `--repeat` itself, so it is not started again for them."""


@dataclass(frozen=True)
class Completed(Event, tag="finished"):
    """Every stage ran to its end."""


@dataclass(frozen=True)
class OrphanDied(Event, tag="orphan"):
    """A signal killed a descendant that its parent did not wait for."""

    signal: int


@dataclass(frozen=True)
class TimeLimit(Event, tag="limit"):
    """The timeout under which a stored run hung. The run might finish under a longer one."""

    seconds: float


# These events offer something for the vendor.


@dataclass(frozen=True)
class ScriptLines(Event, tag="script"):
    """The step that the driver is about to take, as the vendor would write it."""

    lines: tuple[str, ...] = ()
    shell: bool = False
    inference: str = ""
    """A Python expression that infers once, and gives the outputs in graph order."""


@dataclass(frozen=True)
class SharedFile(Event, tag="share"):
    path: str = ""
    """A file or folder in the run's scratch folder."""
    what: str = ""
    """What the report calls it. If this is empty, only the script needs the file."""


# These events say why a run has no good result.


@dataclass(frozen=True)
class Trouble(Event):
    message: str = ""


@dataclass(frozen=True)
class SetupError(Trouble, tag="setup_error"):
    usage: bool = False
    missing: bool = False
    """True if the vendor's package could not be imported."""
    """The user's options are at fault, and not the installation."""


@dataclass(frozen=True)
class Undecided(Trouble, tag="undecided"):
    retry: bool = False


@dataclass(frozen=True, kw_only=True)
class ToolFailed(Trouble, tag="tool_failed"):
    status: int
    tool: str = ""


@dataclass(frozen=True)
class NullBuild(Trouble, tag="null_build"):
    pass


@dataclass(frozen=True)
class Hang(Trouble, tag="hang"):
    pass


@dataclass(frozen=True)
class OutOfMemory(Trouble, tag="out_of_memory"):
    pass


@dataclass(frozen=True)
class Reboot(Trouble, tag="reboot"):
    pass


@dataclass(frozen=True)
class PredicateTrue(Trouble, tag="predicate"):
    pass


@dataclass(frozen=True, kw_only=True)
class OutputMismatch(Trouble, tag="mismatch"):
    kind: Kind
    severity: float
    output: str = ""
    """The name of the output that is furthest off."""
    share: float = 0.0
    """The share of that output's values that are off."""
    fault: Fault | None = None
    """None in a run that an earlier release stored."""
    why: str = ""
    """What shows whose fault it is."""


@dataclass(frozen=True)
class Uncompared(Trouble, tag="uncompared"):
    """`--compare` was asked for, and there was nothing to compare."""
