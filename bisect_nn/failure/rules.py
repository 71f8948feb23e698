"""What log lines mean, as data. A backend's manifest adds rules of its own."""

import re
from dataclasses import dataclass
from enum import Enum


class RuleKind(str, Enum):
    IGNORE = "ignore"
    CAUSE = "cause"
    FAILURE = "failure"
    CHILD_DIED = "child_died"
    SETUP = "setup"
    UNDECIDED = "undecided"
    NOT_EXERCISED = "not_exercised"
    OFFLOADED = "offloaded"
    ON_CPU = "on_cpu"
    REFUSAL = "refusal"


@dataclass(frozen=True)
class Rule:
    kind: RuleKind
    pattern: str
    fix: str = ""
    retry: bool = False
    yields_to_crash: bool = False
    """True if a crash or hang outranks this line.

    Toolchains also print such lines about optional parts, and go on.
    """


# How shells, env and timeout say that they could not start a program.
_NOT_FOUND = r"(?:(?:command |inaccessible or )?not found|No such file or directory|Permission denied)"
MISSING_PROGRAM = (
    rf"^[^:\n]+(?:: (?:line )?\d+|\[\d+\]): [^:\n]+: {_NOT_FOUND}$|^[^:\n]+:\d+: command not found: .*"
    rf"|^(?:\S*/)?(?:env: |timeout: failed to run command )[^:\n]+: {_NOT_FOUND}$|^.*bad interpreter: .*"
)
# A program that calls system() gets a shell by this name. Any other shell is running the user's own script or line.
SYSTEM_SHELL = r"(?:/bin/)?sh: "
LICENCE_BUSY = (
    r"(?i)licen[cs]e (?:check ?out (?:failed|denied)|server .{0,60}(?:down|unreachable|not respond|unavailable))"
    r"|(?:fail(?:ed)?|unable|cannot|could not|can't) (?:to )?(?:check ?out|obtain|acquire|get|connect to|reach) "
    r"(?:an? |the )?(?:\w+ )?licen[cs]e|no (?:\w+ )?licen[cs]es? (?:(?:is|are) )?(?:available|free|left)"
    r"|licensed number of users|all .{0,30}(?:licen[cs]es|seats) .{0,20}in use"
    r"|(?:waiting|queued) for (?:an? )?(?:\w+ )?licen[cs]e"
)
WARNING_LINE = r"(?i)\b(?:warn(?:ing)?|info|note|notice|retrying|continuing|falling back)\b|\[W\b|<W>"

BUILT_IN = (
    Rule(
        RuleKind.SETUP,
        r"error while loading shared libraries: .*|^ImportError: .*cannot open shared object file.*",
        "Add the library's folder to LD_LIBRARY_PATH.",
        yields_to_crash=True,
    ),
    Rule(
        RuleKind.SETUP,
        r"^ModuleNotFoundError: No module named .*|^\S*python[\d.]*: (?:No module named|can't open file) .*",
        "Install it in the toolchain's environment, or name the right interpreter.",
        yields_to_crash=True,
    ),
    Rule(
        RuleKind.SETUP,
        # This counts only at the end of the log. A compiler that finds no `dot` to draw its graph with
        # carries on.
        r"(?:^\S+: (?:line )?\d+: \S+: (?:command )?not found$|bad interpreter: .*|^/usr/bin/env: .*No such file.*)"
        r"(?=(?:\n\[driver\].*)*\s*\Z)",
        "Install the program, or put it on PATH.",
        yields_to_crash=True,
    ),
    Rule(
        RuleKind.SETUP,
        r"No space left on device|Disk quota exceeded",
        "Free some space, or point TMPDIR at a larger disk, and run the same command again.",
    ),
)

ASSERTION = (
    r"Assertion [`'\"].*['\"] failed|[Aa]ssertion \".*\" failed|Assertion failed.*|ASSERT(?:ION)? FAIL.*"
    r"|Check failed: .*|panicked at .*|Abort message: .*|ERROR: \w+Sanitizer: [\w-]+|LLVM ERROR: .*"
)
UNCAUGHT = r"terminate called .*(?:\n\s+what\(\): .*)?|terminating (?:with|due to) uncaught exception.*"
OUT_OF_MEMORY = r"std::bad_alloc|^[\w.]*MemoryError\b"
ERROR_LINE = (
    r"(?i)\b(?:errors?|fatal|fail(?:ed|ure|s)?|exception|panic|abort(?:ing|ed)?|cannot|can't|could not|unable to"
    r"|unsupported|not (?:supported|implemented)|invalid|crash\w*|assert\w*|segfault|bug)\b|error_code|<E>|\[E[:\] ]"
)

_WORDS = {
    "SIGSEGV": "Segmentation fault",
    "SIGABRT": "Abort(?:ed)?",
    "SIGBUS": "Bus error",
    "SIGFPE": "Floating[ -]point exception",
    "SIGILL": "Illegal instruction",
    "SIGTRAP": "Trace/breakpoint trap",
}
# How shells, Python, Android and gdb report that a process died.
DEATHS = {
    name: rf"^(?:Fatal Python error: |\S.*: +(?:line \d+: +)?\d+ +)?{words}(?: \(core dumped\)| {{2,}}\S.*)? *$"
    rf"|^\S.*: line \d+: +\d+ {words}"
    rf"|Fatal signal \d+ \({name}\)|died with <Signals\.{name}|(?:killed by|received) signal {name}\b"
    for name, words in _WORDS.items()
}
# A shell, Python or the driver adds these lines after the program's own last output. Python's heading has no signal
# after it when a second thread crashes before Python has written that.
AFTERMATH = re.compile(
    "|".join(
        [
            *DEATHS.values(),
            r"^Fatal Python error: *$",
            r"^\[driver\] ",
            r"^\[backtrace\]",
            r"^\[New |^\[Thread ",
        ]
    ),
    re.MULTILINE,
)

NOTABLE = (ASSERTION, UNCAUGHT, "|".join(_WORDS.values()), r"ERROR|FATAL|[Ee]rror:")
