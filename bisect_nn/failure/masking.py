"""Mask the parts of a log line that change from run to run and from candidate to candidate."""

import re
from collections.abc import Collection, Iterable, Iterator

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*\x07")
# Error codes and source lines tell failures apart, so their digits stay.
CODES = re.compile(
    r"((?i:\b(?:error[ _]?)?code|\berrno|\berror|\bstatus|\bsignal)(?:\]? ?[:=] ?| )-?(?:0x[0-9a-fA-F]{1,8}|\d+)\b"
    r"|\b[\w-]+\.(?:c|cc|cpp|cxx|cu|h|hpp|py|rs):\d+)"
)
SOURCE_LINE = re.compile(r"\w\.[a-z]{1,3}:\d+")
_FOLDERS = re.compile(r"(?<![\w.#])(?:\.{0,2}/[^\s/:'\"()]+)+/")
_NUMBERS = re.compile(
    r"\b0x[0-9a-fA-F]+\b|\b(?=[a-f]*\d)[0-9a-f]{8,}\b|(?<![A-Za-z\d])-?\d+(?:[.x]\d+)*(?:e[-+]?\d+)?(?:[mun]?s\b)?"
)
_VOLATILE = re.compile(
    r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"
    r"|\b(?:tmp[a-z\d_]{8}|tmp\.[A-Za-z\d]{6,}|nnb-[a-z\d_]{8})\b"
    # These are dates and times as glog, ISO 8601 and `date` write them.
    r"|\b[EFWI]\d{4,8}(?= \d\d:)|\b\d{4}-\d\d-\d\dT[\d:.]+Z?|\b\d\d?:\d\d(?::\d\d)? ?[AP]M\b"
    r"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:\d+ )?(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec) +\d+"
)
# This matches a name that the toolchain made up, such as `tmp_12`, once its number is masked.
_NUMBERED = re.compile(r"\b\w+_#\w*")
_GLUED = re.compile(r"[\w./-]*#[\w./#-]*")
_LISTS = re.compile(r"#(?:[\s,;:]+#)+")
_BRACKETS = re.compile(r"([\[{(])[#,?\s]*([\]})])")
_MAX_LINE = 600


def plain(log: str) -> str:
    """The log without colours, and with every kind of line end as a newline."""
    return _COLOURS.sub("", log).replace("\r\n", "\n").replace("\r", "\n")


def find_names(text: str, names: Iterable[str]) -> Iterator[tuple[str, re.Pattern[str]]]:
    """The names that stand in `text` as words or as parts of derived names, longest first."""
    for name in sorted((name for name in names if name and name in text), key=lambda n: (-len(n), n)):
        # Toolchains add prefixes and suffixes to names, but `x` in `max_x` is not one.
        edge = r"[^\W_]" if len(name) > 2 else r"\w"
        pattern = re.compile(rf"(?<!{edge}){re.escape(name)}(?!{edge})")
        if pattern.search(text):
            yield name, pattern


def mask(text: str, names: Collection[str], longest: int = _MAX_LINE) -> str:
    """Names, numbers, addresses, times and shapes all become `#`. Op types and error codes stay.

    Stored signatures were masked by this function, so what it gives for a line must not change.
    """
    found = [pattern for _, pattern in find_names(text, names)]
    # A name may look like a path, so long ones go before folders do.
    for pattern in found:
        if "/" in pattern.pattern or "\n" in pattern.pattern:
            text = pattern.sub("#", text)
    pieces = CODES.split(_VOLATILE.sub("#", _FOLDERS.sub("", text[: 4 * longest])))
    for at in range(0, len(pieces), 2):
        piece = pieces[at]
        for pattern in found:
            piece = pattern.sub("#", piece)
        piece = _NUMBERS.sub("\0", _GLUED.sub("#", piece)).replace("\0", "#")
        piece = _NUMBERED.sub("#", piece)
        pieces[at] = _BRACKETS.sub(r"\1#\2", _LISTS.sub("#", re.sub(r"#[-/.:T#]*#", "#", piece)))
    return " ".join("".join(pieces).split())[:longest]
