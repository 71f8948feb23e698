"""Stack frames in a log: native ones from gdb or an Android crash report, and those of Python, Java and .NET."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

_NATIVE = re.compile(r"#(\d{2,3}) pc ([0-9a-f]+) +(\S+)(.*)")
_SYMBOL = re.compile(r" \((?!BuildId|offset )(.+?)(?:\+\d+)?\)(?: \(BuildId: \w+\))?\s*$")
_SYSTEM = re.compile(r"^(?:\[|<|ld-|linker|lib(?:c|m|dl|pthread|gcc_s|stdc\+\+|c\+\+\w*|unwind)[.-])")
_PYTHON_FRAME = re.compile(r'^ +File "(.*)", line (\d+),? in (.*)$', re.MULTILINE)
_DUMP = re.compile(
    r"^(?:Current thread \w+.*|Stack) \(most recent call first\):\n((?: +File .*\n)+)", re.MULTILINE
)
_SITE_DEPTH = 2
_OUTERMOST = ("<module>", "_run_module_as_main", "_bootstrap")
_STANDARD_LIBRARY = re.compile(r"/lib/python[\d.]+/(?!site-packages|dist-packages)")
_MANAGED_FRAME = re.compile(r"\s+at (?:[\w.]+/)?([\w$.`<>\[\]|]+)\(")
_PLATFORMS = ("java.", "javax.", "jdk.", "sun.", "kotlin.", "scala.", "System.", "Microsoft.")
_ANGLE_BRACKET = re.compile(r"(operator(?:<=>|<<?=?|>>?=?|->)|[<>])")


def native_frames(log: str) -> tuple[str, ...]:
    """The crash's backtrace, innermost first, as `library+0xoffset` or `library: function`.

    It is the last backtrace in the log, unless that only shows a parent passing on the signal that killed its
    child.
    """
    traces: list[list[str]] = [[]]
    for number, offset, path, rest in _NATIVE.findall(log):
        if int(number) == 0 and traces[-1]:
            traces.append([])
        library = PurePosixPath(path).name
        symbol = _SYMBOL.search(rest[:4000])
        traces[-1].append(
            f"{library}: {without_templates(symbol[1])}" if symbol else f"{library}+{int(offset, 16):#x}"
        )
    return tuple(next((trace for trace in reversed(traces) if not _sent_to_itself(trace)), traces[-1]))


def _sent_to_itself(frames: list[str]) -> bool:
    functions = {frame.rpartition(": ")[2] for frame in frames[:4] if _SYSTEM.match(frame)}
    return not functions.isdisjoint(("raise", "kill")) and "abort" not in functions


def top_frame(frames: tuple[str, ...]) -> str:
    """The first frame outside the system's libraries.

    `abort` and `memcpy` are on top of too many crashes to tell them apart.
    """
    return next((frame for frame in frames if not _SYSTEM.match(frame)), "")


def fatal_site(log: str) -> str:
    """Where Python was when a signal came, from faulthandler's dump.

    A second crashing thread can end the process anywhere in the dump. Half a site would look like another
    failure, so there is then none.
    """
    dump = _DUMP.search(log)
    frames = _PYTHON_FRAME.findall(dump[1]) if dump else []
    if not (dump and frames):
        return ""
    own = _own_frames(frames)
    whole = frames[-1][2] in _OUTERMOST or log.startswith("\n", dump.end())
    return " < ".join(own[:_SITE_DEPTH]) if whole or len(own) >= _SITE_DEPTH else ""


def python_site(traceback: Sequence[str]) -> str:
    """The innermost frame of a traceback that is outside the standard library."""
    return next(iter(_own_frames(_PYTHON_FRAME.findall("\n".join(traceback))[::-1])), "")


def managed_site(frame: str) -> str:
    """The function in a Java or .NET frame, unless it is the platform's own."""
    found = _MANAGED_FRAME.match(frame)
    return found[1] if found and not found[1].startswith(_PLATFORMS) else ""


def without_templates(frame: str) -> str:
    """The frame with `<>` for the arguments of each C++ template, which can fill a page."""
    kept, depth = [], 0
    for piece in _ANGLE_BRACKET.split(frame):
        depth -= piece == ">" and depth > 0
        if depth == 0:
            kept.append(piece)
        depth += piece == "<"
    return frame if frame.startswith("<") else "".join(kept)


def _own_frames(frames: list[tuple[str, str, str]]) -> list[str]:
    """Each frame outside the standard library, as `function:line`."""
    return [f"{function}:{line}" for file, line, function in frames if not _STANDARD_LIBRARY.search(file)]
