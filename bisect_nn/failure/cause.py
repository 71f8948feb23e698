"""Find why a run failed among the messages of its log."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

from bisect_nn.failure.likeness import fitted
from bisect_nn.failure.masking import SOURCE_LINE
from bisect_nn.failure.messages import Level, Message, is_heading, level_of, messages_in
from bisect_nn.failure.statements import PHRASE, Vocabulary

_MOST_MESSAGES = 300
_MOST_DETAILS, _MOST_CONTEXT = 6, 16
_SEVERAL_OPS = 3
_STOCK_WORDS = re.compile(
    r"(?i)\w*(?:error|exception)s?|fail\w*|fatal|abort\w*|compil\w+|conver\w+|buil[dt]\w*|import\w*|export\w*|exit\w*"
    r"|model|graph|network|engine|unknown|internal|occurred|code|status|the|an|to|with|while|during|could|not|cannot|unable"
)
_POINTS_ELSEWHERE = re.compile(
    r"(?i)\b(?:see|check) (?:\w+ ){0,3}(?:above|logs?|previous)\b|non-?zero exit|exit (?:status|code)"
)
_LABELLED = re.compile(r"what\(\)|[A-Za-z ]+: [A-Za-z ]+\.?$")
_SHORT_HEADLINE = 200


@dataclass(frozen=True)
class Cause:
    """Lines of the log, as the toolchain wrote them."""

    reasons: Sequence[str] = ()
    """The innermost cause."""
    details: Sequence[str] = ()
    """The other lines of the closing block. A smaller model may lose or gain some."""
    context: Sequence[str] = ()
    """Outer links of the chain, and lines that are no evidence."""
    outer: Sequence[str] = ()
    """The outer links alone."""
    headline: str = ""
    exception: str = ""
    site: str = ""

    @classmethod
    def of(cls, *lines: str) -> "Cause":
        """The cause that a rule or the user's pattern has picked."""
        given = [line for line in dict.fromkeys(lines) if line]
        return cls(given, headline=given[0] if given else "")


@dataclass(frozen=True)
class Learnt:
    """What runs have shown about a toolchain's lines."""

    harmless: frozenset[str] = frozenset()
    """The forms of lines that passing runs print, or that come and go between two runs of one model."""
    patterns: tuple[str, ...] = ()
    """Statements in which some words vary."""

    def fitted(self, statement: str) -> str:
        return reduce(fitted, self.patterns, statement)


def forms_in(log: str, vocabulary: Vocabulary) -> frozenset[str]:
    """The form of each line that could be taken for evidence in another run."""
    lines = (line for message in _distinct(messages_in(log)) for line in message.lines)
    return frozenset(vocabulary.form(vocabulary.statement(line)) for line in lines)


class Transcript:
    """The messages of a failing run that are evidence."""

    def __init__(self, log: str, vocabulary: Vocabulary, learnt: Learnt) -> None:
        self._vocabulary, self._statement = vocabulary, cache(vocabulary.statement)
        every = messages_in(log)
        self._last = every[-1] if every else None
        self._all = _distinct(every)
        harmless = learnt.harmless | self._once_for_each_node()
        fresh = [(one, [line for line in one.lines if self._form(line) not in harmless]) for one in self._all]
        self._fresh = [replace(one, lines=lines) for one, lines in fresh if lines]
        self._ends_fresh = bool(fresh and fresh[-1][1])

    def raised(self) -> Cause | None:
        """The last exception, panic or failed assertion, by its innermost cause."""
        at = next(
            (at for at in reversed(range(len(self._fresh))) if self._fresh[at].level is Level.RAISED), None
        )
        if at is None:
            return None
        while self._fresh[at].in_handler and (earlier := [n for n in range(at) if self._fresh[n].exception]):
            at = earlier[-1]
        cause = self._around(at)
        errors = [number for number in range(at) if self._fresh[number].level >= Level.COMPLAINT]
        if errors and _says_little(self._fresh[at].lines, most=0):
            logged = self._around(self._most_telling(errors))
            return replace(cause, reasons=[*logged.reasons, *cause.reasons], headline=logged.headline)
        return cause

    def of_exit(self, last_line_counts: bool = True) -> Cause:
        """Why a program ended by itself: what it raised, or else its first error, or else its last lines.

        The first error is taken since later ones often only follow from it.
        """
        if raised := self.raised():
            return raised
        errors = [at for at, message in enumerate(self._fresh) if message.level >= Level.COMPLAINT]
        if errors:
            return self._around(self._most_telling(errors))
        # The last line may be an error whose like a passing run prints for another op.
        if not self._ends_fresh and self._last and self._last.level >= Level.ERROR and not self._plain():
            return self._with_context(Cause.of(self._last.lines[0]))
        lines = self._plain()[-3:]
        if not (lines and last_line_counts):
            warned = [one.lines[0] for one in self._fresh[-1:] if self._ends_fresh]
            return self._with_context(Cause(details=lines[-1:] or warned))
        return self._with_context(Cause(lines[-1:], lines[:-1], headline=_joined(lines[-2:])))

    def last_words(self, deliberate: bool) -> Cause:
        """What explains a crash: only an error that came just before it, or any last line before an abort."""
        last = self._fresh[-1] if self._ends_fresh else None
        if last and last.level >= Level.COMPLAINT:
            cause = self._around(len(self._fresh) - 1)
            return cause if deliberate else replace(cause, details=[])
        plain = last.lines[:1] if last and last.level is Level.PLAIN and deliberate else []
        return self._with_context(Cause(details=plain))

    def _most_telling(self, errors: Sequence[int]) -> int:
        """The first that is marked as an error and gives a reason, as far as any is and does."""
        messages = self._fresh
        return min(
            errors,
            key=lambda at: (_says_little(messages[at].lines, most=0), messages[at].level < Level.ERROR),
        )

    def _around(self, at: int) -> Cause:
        """The cause that this message gives, with the rest of the closing block."""
        message, before = self._fresh[at], self._fresh[:at]
        headings, reasons, below = self._parts(message)
        others = [one for one in self._fresh if one is not message and one.level >= Level.COMPLAINT]
        marked = [one for one in others if one.level >= Level.ERROR or one not in before]
        nearest = [one for one in before if one.level is Level.COMPLAINT][-1:]
        errors = [line for one in (*nearest, *marked) for line in self._parts(one)[1]]
        if len(errors) > _MOST_DETAILS:
            errors = [*errors[: _MOST_DETAILS - 2], *errors[-2:]]
        shown = list(reasons)
        if _says_little(reasons):
            lead = [] if headings else [one.lines[0] for one in before[-1:] if one.level is Level.PLAIN]
            errors += lead
            shown = [*headings[-1:], *(lead if _says_little(reasons, most=0) else ()), *reasons]
        shown = [
            *shown,
            *(one.lines[0] for one in marked if one.in_handler and not _says_little(one.lines, most=0)),
        ]
        # The reason may also follow the error, on a line that is not marked in any way.
        following = [one.lines[0] for one in self._fresh[at + 1 : at + 2] if one.level is Level.PLAIN]
        if message.level < Level.RAISED and following and PHRASE.search(self._statement(following[0])):
            errors += following
            shown += following if _says_little(reasons) else []
        # What leads up to a reason may change, unless it gives a source line or the reason needs it.
        outer = [*message.outer, *headings]
        needed = [line for line in headings if SOURCE_LINE.search(line)]
        if _says_little(reasons) and not message.site:
            needed += outer[-1:]
        details = [*needed, *below[:3], *errors]
        cause = Cause(reasons, details, (), outer, _joined(shown), message.exception, message.site)
        return self._with_context(cause)

    def _parts(self, message: Message) -> tuple[list[str], list[str], list[str]]:
        """A message's headings, its reason, and the further lines that are prose and no dump."""
        headings, (reason, *below) = [], message.lines
        while below and (is_heading(reason) or _says_little([reason], most=0)) and self._has_words(below[0]):
            headings.append(reason)
            reason, *below = below
        below = [line for line in below if PHRASE.search(self._statement(line)) or _LABELLED.match(line)]
        inner = [line for line in below[:1] if level_of(line) >= Level.COMPLAINT or line.startswith("what()")]
        inner = [line for line in inner if line in (message.first_paragraph or message.lines)]
        while inner and is_heading(inner[-1]) and len(below) > len(inner):
            inner.append(below[len(inner)])
        return headings, [reason, *inner], below[len(inner) :]

    def _with_context(self, cause: Cause) -> Cause:
        """Add the lines that another run, of which more or less is known, might take for its cause."""
        errors = [line for one in self._all if one.level >= Level.COMPLAINT for line in one.lines[:2]]
        lines = [*cause.outer[-_MOST_DETAILS:], *self._plain()[-3:], *errors]
        lines += [one.lines[0] for one in self._all[-3:]]
        taken = {self._statement(line) for line in (*cause.reasons, *cause.details)}
        distinct = {text: line for line in lines if (text := self._statement(line)) not in taken}
        return replace(cause, context=list(distinct.values())[:_MOST_CONTEXT])

    def _plain(self) -> list[str]:
        return [
            one.lines[0] for one in self._fresh if one.level is Level.PLAIN and self._has_words(one.lines[0])
        ]

    def _has_words(self, line: str) -> bool:
        statement = self._statement(line)
        return any(map(str.isalpha, statement)) and not statement.startswith("# =")

    def _form(self, line: str) -> str:
        return self._vocabulary.form(self._statement(line))

    def _once_for_each_node(self) -> set[str]:
        """The forms of the lines that report on one node after another."""
        variants: dict[str, set[str]] = defaultdict(set)
        errors = set()
        for message in self._all:
            form = self._form(message.lines[0])
            if "<op>" in form:
                variants[form].add(" ".join(re.findall(r"\w+", self._statement(message.lines[0]))))
                errors |= {form} if message.level >= Level.COMPLAINT else set()
        # Several ops may well be refused, but hardly most of a model's.
        most = max(_SEVERAL_OPS, len(self._vocabulary.op_types) // 2 + 1)
        return {
            form for form, seen in variants.items() if len(seen) >= (most if form in errors else _SEVERAL_OPS)
        }


def _distinct(messages: Sequence[Message]) -> list[Message]:
    """A bounded number of messages, in order: one of those that differ only in digits, and the last of the log."""
    first: dict[str, Message] = {}
    for message in messages:
        key = re.sub(r"(?<![^\W\d])\d+", "", "\n".join(message.lines))
        # What explains a failure comes early among errors, and late among other lines.
        if message.level < Level.COMPLAINT or message is messages[-1]:
            first.pop(key, None)
        first.setdefault(key, message)
    found = list(first.values())
    errors = [one for one in found[: -_MOST_MESSAGES // 2] if one.level >= Level.COMPLAINT]
    return [*errors[: _MOST_MESSAGES // 2], *found[-_MOST_MESSAGES // 2 :]]


def _says_little(lines: Iterable[str], most: int = 2) -> bool:
    """Whether these lines only say that something failed, and leave the reason to others."""
    text = " ".join(lines)
    words = [word for word in re.findall(r"[^\W\d]{2,}", text) if not _STOCK_WORDS.fullmatch(word)]
    return (len(words) <= most and text.isascii()) or _POINTS_ELSEWHERE.search(text) is not None


def _joined(lines: Sequence[str]) -> str:
    """The lines as one, or the last alone if that would be long."""
    whole = "".join(f"{line} " if is_heading(line) else f"{line} / " for line in lines[:-1]) + lines[-1]
    return whole if len(whole) <= _SHORT_HEADLINE else lines[-1].lstrip("> ")
