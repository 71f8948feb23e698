"""Classify one run as a pass, a failure with a signature, a setup error or no verdict."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bisect_nn.failure import events, rules
from bisect_nn.failure.frames import fatal_site, last_exception, native_frames, top_frame
from bisect_nn.failure.kinds import Kind
from bisect_nn.failure.masking import mask, plain
from bisect_nn.failure.observation import Observation
from bisect_nn.failure.outcome import Outcome, Status
from bisect_nn.failure.rules import Rule, RuleKind
from bisect_nn.failure.signature import CAUSE_SEPARATOR, Signature

_CRASHES = {getattr(signal, name).value for name in rules.DEATHS}
# A batch scheduler or a shutdown signals the toolchain too. Stored as a failure, that would mislead a resumed run.
_SENT_FROM_OUTSIDE = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, 128 + signal.SIGTERM)
# These events are a failure by themselves, whatever the status and the log say. The first one found wins.
_KIND_OF_EVENT: dict[type[events.Trouble], Kind] = {
    events.Reboot: Kind.REBOOT,
    events.Hang: Kind.HANG,
    events.OutOfMemory: Kind.OUT_OF_MEMORY,
    events.PredicateTrue: Kind.PREDICATE,
}
_MAX_ERROR_LINES = 200
_MAX_LINE = 4000
# A shell, Python or the driver adds these lines after the program's own last output. Python's heading has no signal
# after it when a second thread crashes before Python has written that.
_AFTERMATH = re.compile(
    "|".join(
        [
            *rules.DEATHS.values(),
            r"^Fatal Python error: *$",
            r"^\[driver\] ",
            r"^\[backtrace\]",
            r"^\[New |^\[Thread ",
        ]
    ),
    re.MULTILINE,
)


@dataclass(frozen=True)
class Classifier:
    rules: Sequence[Rule] = ()
    names: frozenset[str] = frozenset()
    """The model's node and tensor names."""
    match: str | None = None
    noise: frozenset[str] = frozenset()
    """Masked error lines that a passing run prints too."""

    def classify(self, seen: Observation) -> Outcome:
        return _Reading(self, seen).outcome()

    def ignoring(self, passing: Observation) -> "Classifier":
        """A classifier for which the error lines of this passing run are no evidence."""
        lines = _Reading(self, passing).error_lines()
        return replace(self, noise=self.noise | {mask(line, self.names) for line in lines})

    def masking(self, names: frozenset[str]) -> "Classifier":
        """A classifier that masks these names too."""
        return replace(self, names=self.names | names)

    def meets_match(self, seen: Observation) -> bool:
        """Whether the log has what `--match` asks for."""
        return self.match is None or re.search(self.match, plain(seen.log), re.MULTILINE) is not None


class _Reading:
    """Classifies one run. `outcome` tries each kind of evidence in order, and the first that applies wins."""

    def __init__(self, classifier: Classifier, seen: Observation) -> None:
        self._with, self._seen = classifier, seen
        self._rules = [*classifier.rules, *rules.BUILT_IN]
        ignored = [re.compile(rule.pattern) for rule in self._rules if rule.kind is RuleKind.IGNORE]
        self._lines = [line[:_MAX_LINE] for line in plain(seen.log).split("\n")]
        self._log = "\n".join(line for line in self._lines if not any(rule.search(line) for rule in ignored))
        tool = seen.last(events.ToolFailed)
        self._status = tool.status if tool else seen.status
        self._matched = self._line(classifier.match) if classifier.match else ""

    def outcome(self) -> Outcome:
        return (
            self._no_verdict()
            or self._stopped()
            or self._death()
            or self._error()
            or self._null_build()
            or self._not_exercised()
            or self._wrong_outputs()
            or Outcome(Status.PASS, self._seen, "passes")
        )

    def _no_verdict(self) -> Outcome | None:
        seen = self._seen
        if event := seen.last(events.SetupError):
            return Outcome(Status.SETUP, seen, event.message)
        undecided = seen.last(events.Undecided)
        if undecided and undecided.retry:
            return Outcome(Status.UNDECIDED, seen, undecided.message, retry=True)
        ended_well = (
            self._status == 0
            and seen.last(events.Completed)
            and not (undecided or seen.last(events.NullBuild))
        )
        if ended_well and not any(self._hits(RuleKind.FAILURE)):
            return None
        for rule, hit in self._hits(RuleKind.SETUP):
            if rule.yields_to_crash and (self._stopped() or self._death()):
                continue
            return Outcome(Status.SETUP, seen, f"{self._around(hit).rstrip('.')}. {rule.fix}".strip())
        # This comes after the setup rules, because a backend that did not start explains why nothing was
        # offloaded.
        if undecided:
            return Outcome(Status.UNDECIDED, seen, undecided.message)
        for rule, hit in self._hits(RuleKind.UNDECIDED):
            return Outcome(Status.UNDECIDED, seen, self._around(hit), retry=rule.retry)
        if self._status in _SENT_FROM_OUTSIDE and not self._stopped():
            return Outcome(Status.UNDECIDED, seen, "the toolchain was told to stop by another process")
        return None

    def _stopped(self) -> Outcome | None:
        for reported, kind in _KIND_OF_EVENT.items():
            if event := self._seen.last(reported):
                return self._fail(kind, note=event.message)
        if self._status != 0 and (line := self._line(rules.OUT_OF_MEMORY)):
            return self._fail(Kind.OUT_OF_MEMORY, note=line)
        return None

    def _death(self) -> Outcome | None:
        own = _signal_name(self._status)
        child = next((name for name, pattern in rules.DEATHS.items() if self._search(pattern)), "")
        orphans = (event.signal for event in self._seen.all(events.OrphanDied))
        child = child or next((_signal_name(-number) for number in orphans if number in _CRASHES), "")
        reported = next((self._around(hit) for _, hit in self._hits(RuleKind.CHILD_DIED)), "")
        # glibc raises SIGABRT right after this message, even if a wrapper script then hides the status.
        if not own and not child and self._search(r"^\S+: \S+:\d+: .*Assertion `.*' failed\.$"):
            child = "SIGABRT"
        if not (own or child or reported):
            return None
        assertion, uncaught = self._line(rules.ASSERTION, last=True), self._line(rules.UNCAUGHT, last=True)
        if (own or child) not in ("SIGABRT", "SIGILL", "SIGTRAP", ""):
            assertion = uncaught = ""
        kind = Kind.ASSERTION if assertion else Kind.UNCAUGHT if uncaught else Kind.SIGNAL
        if not own and (self._status == 0 or self._seen.last(events.NullBuild)):
            kind = Kind.CHILD_DIED
        cause = (
            assertion or uncaught or self._vendor_cause() or self._matched or reported or self._last_words()
        )
        return self._fail(kind, [cause], signal=own or child, site=fatal_site(self._log))

    def _error(self) -> Outcome | None:
        if self._status == 0 or self._seen.last(events.NullBuild):
            return None
        raised = last_exception(self._log)
        vendor = self._vendor_cause()
        if raised:
            earlier = self._matched or self._first_error(self._log[: raised.start])
            causes = [vendor] if vendor else [raised.message, earlier]
            return self._fail(Kind.EXCEPTION, causes, code=raised.type, site=raised.site)
        if self._status in (126, 127) and not self._seen.last(events.ToolFailed):
            last = self._log.strip().rpartition("\n")[2]
            message = f"a program could not be found or started (exit status {self._status}): {last}"
            return Outcome(Status.SETUP, self._seen, message)
        assertion = self._line(rules.ASSERTION, last=True)
        cause = vendor or assertion or self._matched or self._first_error(self._log)
        kind = Kind.ASSERTION if assertion and not vendor else Kind.EXIT
        return self._fail(kind, [cause], code=f"status {self._status}")

    def _null_build(self) -> Outcome | None:
        seen = self._seen
        null = seen.last(events.NullBuild)
        line = next((self._around(hit) for _, hit in self._hits(RuleKind.FAILURE)), "")
        if null or line or not seen.last(events.Completed):
            message = line or (null.message if null else "the driver ended before it had finished")
            cause = self._vendor_cause() or self._matched or self._first_error(self._log)
            return self._fail(Kind.NULL_BUILD, [cause, message])
        return None

    def _not_exercised(self) -> Outcome | None:
        """Give no verdict on a run that fell back to the CPU.

        Neither it nor its numbers say anything of the accelerator.
        """
        for _, hit in self._hits(RuleKind.NOT_EXERCISED):
            return Outcome(Status.UNDECIDED, self._seen, f"not exercised: {self._around(hit)}")
        return None

    def _wrong_outputs(self) -> Outcome | None:
        seen = self._seen
        if mismatch := seen.last(events.OutputMismatch):
            return replace(self._fail(mismatch.kind, note=mismatch.message), severity=mismatch.severity)
        if event := seen.last(events.Uncompared):
            return Outcome(Status.UNDECIDED, seen, event.message)
        # The user's own pattern counts even on a line that the backend's rules call harmless.
        matched = self._matched
        if self._with.match and not matched:
            matched = next((line.strip() for line in self._lines if re.search(self._with.match, line)), "")
        return self._fail(Kind.LOG_MATCH, [matched]) if matched else None

    def _fail(
        self,
        kind: Kind,
        causes: Sequence[str] = (),
        note: str = "",
        signal: str = "",
        code: str = "",
        site: str = "",
    ) -> Outcome:
        causes = [cause for cause in dict.fromkeys(causes) if cause]
        frames = native_frames(self._log) if signal else ()
        masked = CAUSE_SEPARATOR.join(mask(cause, self._with.names) for cause in causes)
        signature = Signature(self._seen.stage, kind, signal, code, masked, top_frame(frames), site)
        head = signal if kind is Kind.SIGNAL else kind.value
        if kind is not Kind.SIGNAL and (signal or code):
            head += f" ({signal or code})"
        detail = " ".join((causes[0] if causes else note).split())
        detail = detail if len(detail) <= 400 else f"{detail[:150]} ... {detail[-240:]}"
        summary = f"{head} at stage {signature.stage}" + (f": {detail}" if detail else "")
        return Outcome(Status.FAIL, self._seen, summary, signature, "\n".join(causes), frames, reason=detail)

    def error_lines(self, text: str | None = None) -> Iterator[str]:
        lines = dict.fromkeys((self._log if text is None else text).split("\n"))
        errors = (line for line in lines if _is_error(line))
        return (line for line, _ in zip(errors, range(_MAX_ERROR_LINES), strict=False))

    def _is_new(self, line: str) -> bool:
        return not self._with.noise or mask(line, self._with.names) not in self._with.noise

    def _first_error(self, text: str) -> str:
        """The first error line. The last is often a catch-all, and the middle ones change as the graph shrinks."""
        return next((line.strip() for line in self.error_lines(text) if self._is_new(line)), "")

    def _last_words(self) -> str:
        """The last line before a crash, if it is an error. An earlier error does not explain a signal."""
        end = _AFTERMATH.search(self._log)
        line = self._log[: end.start() if end else None].rstrip().rpartition("\n")[2]
        return line.strip() if _is_error(line) and self._is_new(line) else ""

    def _vendor_cause(self) -> str:
        return next((hit[0].strip() for _, hit in self._hits(RuleKind.CAUSE)), "")

    def _hits(self, kind: RuleKind) -> Iterator[tuple[Rule, re.Match[str]]]:
        for rule in self._rules:
            if rule.kind is kind and (hit := self._search(rule.pattern)):
                yield rule, hit

    def _search(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self._log, re.MULTILINE)

    def _line(self, pattern: str, last: bool = False) -> str:
        hits = list(re.finditer(pattern, self._log, re.MULTILINE))
        return self._around(hits[-1 if last else 0]) if hits else ""

    def _around(self, hit: re.Match[str]) -> str:
        end = self._log.find("\n", hit.end())
        return self._log[self._log.rfind("\n", 0, hit.start()) + 1 : end if end >= 0 else None].strip()


def _is_error(line: str) -> bool:
    return (
        re.search(rules.ERROR_LINE, line) is not None
        and re.search(rules.WARNING_LINE, line) is None
        and not line.startswith("[driver] ")
    )


def _signal_name(status: int) -> str:
    """The name of the signal behind a status, if any.

    -11 and a shell's 139 both mean SIGSEGV, but other statuses above 128 may be the program's own.
    """
    number = -status if status < 0 else status - 128
    if status >= 0 and number not in (*_CRASHES, signal.SIGKILL):
        return ""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
