"""Split a log into messages. Each is a line with those that belong to it, or a whole chain of causes."""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from bisect_nn.failure import rules
from bisect_nn.failure.frames import managed_site, python_site


class Level(IntEnum):
    WARNING = 0
    """A warning, a note or a line of debugging."""
    PLAIN = 1
    COMPLAINT = 2
    """It has a word such as "cannot" or "unsupported"."""
    ERROR = 3
    """It is marked as an error."""
    RAISED = 4
    """An exception, a panic or a failed assertion."""


@dataclass
class Message:
    level: Level
    lines: list[str]
    """In a chain of causes, the lines of the innermost."""
    outer: list[str] = field(default_factory=list)
    """The other links of the chain."""
    exception: str = ""
    """The type of a Python exception."""
    site: str = ""
    in_handler: bool = False
    """True if it was raised while the exception before it was handled, and may or may not be due to that."""
    first_paragraph: tuple[str, ...] = ()
    """The lines before the first blank one, if there has been one. What follows it may be another matter."""


_TRACEBACK = "Traceback (most recent call last):"
_WRAPS = "The above exception was the direct cause of the following exception:"
_IN_HANDLER = "During handling of the above exception, another exception occurred:"
_GROUP_MARGIN = re.compile(r"^ {2,}(?:\| ?|\+ Exception Group (?=Traceback))")
_PYTHON_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*)(?::.*)?")
_UNHANDLED = re.compile(r'^Exception in thread "[^"]*" |^Unhandled [Ee]xception[.:] ')
_RAISED = re.compile(
    rf"{rules.ASSERTION}|{rules.UNCAUGHT}|{_UNHANDLED.pattern}|^Process terminated\."
    r"|^(?:[\w$]+\.)+\w*(?:Exception|Error)(?::|$)|^[A-Z]\w+(?:Exception|Error): "
)
# Java, Rust, .NET and JavaScript put the inner cause after the outer one.
_CAUSED_BY = re.compile(r"\s*(?:[Cc]aused by:|--->|\[cause\]:|[╰├]─▶)\s*(.*)")
_NUMBERED_CAUSE = re.compile(r"\s+\d+: (.*)")
_BACKTRACE = re.compile(r"\s*(?:\[backtrace\]|(?:\w+ ){0,2}(?i:(?:back|stack ?)trace|stack dump):)\s*$")
_FRAME = re.compile(
    r"\s+at (?:\S+(?:\(.*|:\d+.*)|.*:\d+\))$|\s+File \".*\", line \d|\s*\.\.\. \d+ (?:more|common)|\s*--- End of "
    r"|\s*\[bt\] |\s*#\d+ +(?:pc|0x)"
    r"|\S+\[0x[0-9a-f]+\]$|\s+@ +0x|(?:Current t|T)hread \w+.*most recent call|Extension modules: |Stack \(most"
)
_CARETS = re.compile(r"[\s|]*[~^][\s~^]*$")
_RELAYED_ERROR = re.compile(r"\bINFO\W+ERROR[:\]]")
_PROGRESS_BAR = re.compile(r"^.{0,200}?\d%\|[^|]*\|[^\[]{0,40}\[[^\]]*\]")
_MARKED_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL)\b|(?i:\b(?:error|fatal)(?: ?[\w\[\]]*\d\]?)? ?[:\]])"
    r"|<[EF]>|\[[EF][:\] ]|^[EF]\d* |^E[A-Z]?\d{4,}:"
)
_MARKED_WARNING = re.compile(
    r"\b(?:WARN(?:ING)?|INFO|DEBUG|TRACE|VERBOSE)\b|(?i:(?<!\w )\b(?:warn(?:ing)?|info|note|debug|hint|help) ?[:\]])"
    r"|\w*Warning\b|^warning\b|<[WIVD]>|\[[WIVD][:\] ]|^[WID]\d* |(?i:\b(?:0|no) errors\b)"
)
_COMPLAINT = re.compile(rules.ERROR_LINE)
_MARK_WITHIN = 160
_MOST_LINES = 12


def level_of(line: str) -> Level:
    """A line's level. Where it is marked in two ways, the first mark counts."""
    error, warning = (mark.search(line, 0, _MARK_WITHIN) for mark in (_MARKED_ERROR, _MARKED_WARNING))
    if warning and not (error and (error.start() < warning.start() or _RELAYED_ERROR.search(line))):
        return Level.WARNING
    if _RAISED.search(line):
        return Level.RAISED
    return Level.ERROR if error else Level.COMPLAINT if _COMPLAINT.search(line) else Level.PLAIN


def is_heading(line: str) -> bool:
    return line.endswith((":", "\uff1a"))


def messages_in(log: str) -> list[Message]:
    reader = _Reader()
    lines = log.split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # A line above carets quotes the source, and Python's own are among its frames.
        if not (_CARETS.match(line) or (_CARETS.match(following) and line[:1].isspace())):
            reader.read(_PROGRESS_BAR.sub("", line).rstrip() if "%|" in line else line.rstrip())
    return reader.messages


class _Reader:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._open: Message | None = None
        """The message that the next line may belong to."""
        self._traceback: list[str] | None = None
        self._link = ""
        self._in_causes = self._in_backtrace = self._in_group = False

    def read(self, line: str) -> None:
        self._in_group |= "+ Exception Group Traceback" in line
        line = _GROUP_MARGIN.sub("", line) if self._in_group else line
        indented = line[:1].isspace()
        self._in_backtrace &= indented
        self._in_causes &= indented
        if not line:
            self._end_paragraph()
        elif line.endswith(_TRACEBACK):
            self._traceback, self._open = [], None
        elif self._traceback is not None:
            self._read_in_traceback(line, self._traceback)
        elif line in (_WRAPS, _IN_HANDLER):
            self._link = line
        elif self.messages and (caused := _CAUSED_BY.match(line)):
            self._in_causes = not caused[1]
            self._go_inward(caused[1])
        elif self._in_causes and (numbered := _NUMBERED_CAUSE.match(line)):
            self._go_inward(numbered[1])
        elif self._in_causes and self._open is None:
            self._go_inward(line.strip())
        elif _BACKTRACE.match(line):
            self._in_backtrace, self._open = True, None
        elif _FRAME.match(line):
            self._open = None
            if self.messages and not (self._in_backtrace or self.messages[-1].site):
                self.messages[-1].site = managed_site(line)
        elif not (self._in_backtrace or rules.AFTERMATH.search(line)):
            self._read_text(line)

    def _end_paragraph(self) -> None:
        """A blank line ends a message, unless that is a heading or a Python exception."""
        last = self._open
        if last and not is_heading(last.lines[-1]):
            last.first_paragraph = last.first_paragraph or tuple(last.lines)
            self._open = last if last.exception else None

    def _read_text(self, line: str) -> None:
        level, last = level_of(line), self._open
        if last and _continues(last, line, level):
            if len(last.lines) < _MOST_LINES:
                last.lines.append(line.strip())
            return
        # .NET may write a short chain on one line.
        *outer, inner = _UNHANDLED.sub("", line.strip()).split(" ---> ")
        self._open = Message(level, [inner], outer)
        self.messages.append(self._open)

    def _read_in_traceback(self, line: str, frames: list[str]) -> None:
        raised = _PYTHON_EXCEPTION.fullmatch(line)
        if not raised:
            frames.append(line)
            return
        link, self._link, self._traceback = self._link, "", None
        name = raised[1].rpartition(".")[2]
        # The type has a place of its own in a signature, and stands for the message only where there is none.
        text = line[len(raised[1]) + 1 :].strip() or (f"{name}:" if line.endswith(":") else name)
        earlier = next((message for message in reversed(self.messages) if message.exception), None)
        self._open = Message(Level.RAISED, [text], [], name, python_site(frames), link == _IN_HANDLER)
        if link == _WRAPS and earlier:
            earlier.outer.append(line)
        else:
            self.messages.append(self._open)

    def _go_inward(self, cause: str) -> None:
        # Frames and further lines of the outer message may stand between the two.
        recent = self.messages[-_MOST_LINES:]
        chain = next((one for one in reversed(recent) if one.level >= Level.ERROR), recent[-1])
        while self.messages[-1] is not chain:
            chain.outer += self.messages.pop().lines
        self._open = chain if cause else None
        if cause:
            chain.outer += chain.lines
            chain.lines, chain.first_paragraph = [cause], ()
            chain.site = chain.site if chain.exception else ""
            chain.level = chain.level and Level.RAISED


def _continues(message: Message, line: str, level: Level) -> bool:
    under = line[0].isspace() or line[0] == ">" or is_heading(message.lines[-1])
    if message.level <= Level.PLAIN:
        # Under a line that is no error, an error is a message of its own, and so is each line of a listing.
        return under and message.level is Level.WARNING and level <= Level.PLAIN and line[0].isspace()
    return level is not Level.WARNING and (under or bool(message.exception))
