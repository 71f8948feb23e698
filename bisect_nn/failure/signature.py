"""A failure's signature, and the one rule for when two failures are the same."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bisect_nn.failure.frames import without_templates
from bisect_nn.failure.kinds import Kind
from bisect_nn.failure.likeness import all_among
from bisect_nn.failure.masking import mask
from bisect_nn.failure.offload import Refusal

CAUSE_SEPARATOR = " / "
SCHEME = 2
_LINE_NUMBER = re.compile(r"(\.\w+):\d+")
_OFFSET = re.compile(r"(\.so[.\d]*|\.cpython[\w.-]*)?\+0x\w+$")
_LIBRARY_VERSION = re.compile(r"(?<=\.so)[.\d]+|\.cpython[\w-]*")
_LONGEST = 4000


@dataclass(frozen=True)
class Signature:
    """What is left of a failure without the parts that change as the model shrinks."""

    stage: str
    kind: Kind
    signal: str = ""
    code: str = ""
    """The exit status, the innermost exception's type, or the op type that falls back to the CPU."""
    cause: str = ""
    """The innermost cause, masked."""
    frame: str = ""
    """The top native frame outside the system's libraries."""
    site: str = ""
    """The Python, Java or .NET function that was running."""
    details: tuple[str, ...] = ()
    """The other lines of the failure's closing block, masked."""
    context: tuple[str, ...] = field(default=(), compare=False)
    """The outer links of a chain of causes, and lines that are no evidence."""
    output: str = ""
    """For a mismatch, the output that is furthest off."""
    scheme: int = 1
    """How the log was read. Scheme 1 took the first line that looked like an error."""
    former: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The kind, code, cause and site that scheme 1 gives the same run."""

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> "Signature":
        """Read a stored signature. Raises KeyError, TypeError or ValueError if the table is none."""
        given = {one.name: table[one.name] for one in dataclasses.fields(cls) if one.name in table}
        for name, value in given.items():
            if name in ("details", "context", "former"):
                given[name] = tuple(map(str, value))
            else:
                given[name] = {"kind": Kind, "scheme": int}.get(name, str)(value)
        signature = cls(**given)
        signature.in_scheme_1()  # This raises now, and not in a later comparison, if `former` is damaged.
        return signature

    @classmethod
    def of_fallback(cls, refusal: Refusal) -> "Signature":
        """Toolchains tell where the nodes are in one stage or another, so a fallback has a stage of its own."""
        return cls("offload", Kind.FALLBACK, code=refusal.op_type, cause=refusal.statement, scheme=SCHEME)

    @property
    def refusal(self) -> Refusal | None:
        return Refusal(self.code, self.cause) if self.kind is Kind.FALLBACK else None

    def matches(
        self,
        other: "Signature",
        *,
        across_releases: bool = False,
        names: Collection[str] = (),
        same_model: bool = False,
    ) -> bool:
        """Whether the two are the same failure.

        Stage, signal or kind, and code must be equal. Each one's cause must be among the other's lines, and
        so must all the details of at least one of them. The frame and the site must be equal only where both
        runs show one: native frames need gdb or a crash report, and a worker thread has no Python.

        With `across_releases`, what a new build of the toolchain moves does not count: line numbers, offsets
        and the site. `names` are then masked in both, for failures of different models: a tensor called
        `input` hides that word in its own model's messages, so it must be hidden in the other's too. With
        `same_model`, a mismatch must be in the same output.
        """
        pair = [self, other]
        if self.scheme != other.scheme:
            pair = [one.in_scheme_1() for one in pair]
        if across_releases:
            pair = [one._across_releases()._masking(names) for one in pair]
            pair = [replace(one, frame=_LIBRARY_VERSION.sub("", one.frame)) for one in pair]
        mine, theirs = pair
        if not mine.ends_like(theirs) or (same_model and _differ(mine.output, theirs.output)):
            return False
        if mine.scheme == 1:
            return mine.cause == theirs.cause
        return mine.has_cause_of(theirs) and (
            all_among(mine.details, theirs.lines) or all_among(theirs.details, mine.lines)
        )

    def ends_like(self, other: "Signature") -> bool:
        """Whether the two agree in all but what the log says."""
        frames = without_templates(self.frame), without_templates(other.frame)
        return self._ending() == other._ending() and not (_differ(*frames) or _differ(self.site, other.site))

    def has_cause_of(self, other: "Signature") -> bool:
        return all_among(self.reasons, other.lines) and all_among(other.reasons, self.lines)

    @property
    def reasons(self) -> list[str]:
        return self.cause.split(CAUSE_SEPARATOR) if self.cause else []

    @property
    def lines(self) -> list[str]:
        return [*self.reasons, *self.details, *self.context]

    def loose(self) -> str:
        """One line to show and to store, which stays the same in a new release of the toolchain."""
        stable = self._across_releases()
        said = CAUSE_SEPARATOR.join([*stable.reasons, *stable.details])
        return " | ".join(part for part in (*stable._ending(), said, stable.frame) if part)

    def reworded(self, change: Callable[[str], str]) -> "Signature":
        """The signature with this change made to each line that came from the log."""

        def each_line(cause: str) -> str:
            return CAUSE_SEPARATOR.join(map(change, cause.split(CAUSE_SEPARATOR)))

        return replace(
            self,
            cause=each_line(self.cause),
            details=tuple(map(change, self.details)),
            context=tuple(map(change, self.context)),
            former=tuple(each_line(part) if at == 2 else part for at, part in enumerate(self.former)),
        )

    def in_scheme_1(self) -> "Signature":
        kind, code, cause, site = self.former or (self.kind, self.code, self.cause, self.site)
        return Signature(self.stage, Kind(kind), self.signal, code, cause, self.frame, site)

    def _ending(self) -> tuple[str, str, str]:
        # A signal is the same failure whether it killed the program, its child, or a command under a shell.
        return self.stage, self.signal or self.kind.value, self.code

    def _masking(self, names: Collection[str]) -> "Signature":
        return self.reworded(lambda line: mask(line, names, _LONGEST)) if names else self

    def _across_releases(self) -> "Signature":
        unnumbered = self.reworded(lambda line: _LINE_NUMBER.sub(r"\1", line))
        return replace(unnumbered, frame=_OFFSET.sub("", self.frame), site="")


def _differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other
