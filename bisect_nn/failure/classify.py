"""Classify one run as a pass, a failure with a signature, a setup error or no verdict."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bisect_nn.failure import events, rules
from bisect_nn.failure.cause import Cause, Learnt, Transcript, forms_in
from bisect_nn.failure.fallback import Refusals, fallback, refusals_in
from bisect_nn.failure.first_error import ErrorLines, last_exception
from bisect_nn.failure.frames import fatal_site, native_frames, top_frame
from bisect_nn.failure.kinds import Kind
from bisect_nn.failure.masking import mask, plain
from bisect_nn.failure.observation import Observation
from bisect_nn.failure.offload import Refusal
from bisect_nn.failure.outcome import Outcome, Status
from bisect_nn.failure.rules import Rule, RuleKind
from bisect_nn.failure.signature import CAUSE_SEPARATOR, SCHEME, Signature
from bisect_nn.failure.statements import Vocabulary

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
# A program raises these itself, so what it said last is likely to be why.
_DELIBERATE = ("SIGABRT", "SIGILL", "SIGTRAP", "")
_MAX_LINE, _MAX_REASON = 4000, 400
_NEVER_STARTED = (
    "The command ended with status 0 all the same. Install the program, or if the toolchain does without it, "
    "name what the toolchain makes with --expect-file."
)


@dataclass(frozen=True)
class Classifier:
    rules: Sequence[Rule] = ()
    names: frozenset[str] = frozenset()
    """The model's node and tensor names."""
    match: str | None = None
    noise: frozenset[str] = frozenset()
    """Masked error lines that a passing run prints too, for signatures of scheme 1."""
    words: Vocabulary = Vocabulary()  # noqa: RUF009
    """The model's op types, and the names of its dimensions and graphs."""
    learnt: Learnt = Learnt()  # noqa: RUF009
    ignores_child_deaths: bool = False
    is_known_to_run: bool = True
    """False while status 0 is the only sign that the toolchain ran, which a wrapper or a pipe may give anyway."""
    least_offload: float | None = None
    """The share of the nodes that must reach the accelerator."""
    refusal: Refusal | None = None
    """The fallback that is being reduced. It is a failure at any share, and comes before any other."""

    def classify(self, seen: Observation) -> Outcome:
        return _Reading(self, seen).outcome()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.words.joined(Vocabulary(self.names))

    def ignoring(self, passing: Observation, words: Vocabulary = Vocabulary()) -> "Classifier":  # noqa: B008
        """A classifier for which this passing run's lines are no evidence. `words` are those of its model."""
        log = _Reading(self, passing).log
        harmless = self.learnt.harmless | forms_in(log, self.vocabulary.joined(words))
        noise = self.noise | ErrorLines(self.names, ()).masked(log)
        return replace(self, noise=noise, learnt=replace(self.learnt, harmless=harmless))

    def masking(self, names: frozenset[str]) -> "Classifier":
        """A classifier that masks these names too."""
        return self if names <= self.names else replace(self, names=self.names | names)

    def refusals(self, seen: Observation) -> Refusals:
        return refusals_in(seen, lambda reason: self.learnt.fitted(self.vocabulary.statement(reason)))

    def meets_match(self, seen: Observation) -> bool:
        """Whether the log has what `--match` asks for."""
        return self.match is None or re.search(self.match, plain(seen.log), re.MULTILINE) is not None


@dataclass(frozen=True)
class _Ending:
    """How a run failed, in one scheme."""

    kind: Kind
    cause: Cause = Cause()  # noqa: RUF009
    code: str = ""


class _Reading:
    """Classifies one run. `outcome` tries each kind of evidence in order, and the first that applies wins."""

    def __init__(self, classifier: Classifier, seen: Observation) -> None:
        self._with, self._seen = classifier, seen
        self._rules = [*classifier.rules, *rules.BUILT_IN]
        ignored = [re.compile(rule.pattern) for rule in self._rules if rule.kind is RuleKind.IGNORE]
        self._lines = [line[:_MAX_LINE] for line in plain(seen.log).split("\n")]
        self.log = "\n".join(line for line in self._lines if not any(rule.search(line) for rule in ignored))
        tool = seen.last(events.ToolFailed)
        self._status = tool.status if tool else seen.status
        self._matched = self._line(classifier.match) if classifier.match else ""
        self._errors = ErrorLines(classifier.names, classifier.noise)

    @property
    def _last_line(self) -> str:
        return self.log.strip().rpartition("\n")[2]

    def outcome(self) -> Outcome:
        return (
            self._no_verdict()
            or self._wanted_fallback()
            or self._stopped()
            or self._death()
            or self._error()
            or self._null_build()
            or self._fallback()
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
            return None if self._with.is_known_to_run else self._never_started()
        for rule, hit in self._hits(RuleKind.SETUP):
            if rule.yields_to_crash and (self._stopped() or self._death()):
                continue
            return Outcome(Status.SETUP, seen, f"{self._around(hit).rstrip('.')}. {rule.fix}".strip())
        # This comes after the setup rules, because a backend that did not start explains why nothing was
        # offloaded.
        if undecided:
            fell_back = self._fallback() if seen.stayed_on_cpu else None
            return fell_back or Outcome(Status.UNDECIDED, seen, undecided.message)
        for rule, hit in self._hits(RuleKind.UNDECIDED):
            return Outcome(Status.UNDECIDED, seen, self._around(hit), retry=rule.retry)
        if line := self._licence_trouble():
            return Outcome(Status.UNDECIDED, seen, line, retry=True)
        if self._status in _SENT_FROM_OUTSIDE and not self._stopped():
            return Outcome(Status.UNDECIDED, seen, "the toolchain was told to stop by another process")
        return None

    def _never_started(self) -> Outcome | None:
        """A run that ended with status 0 though the program in it did not start."""
        if self._death():
            return None
        last = self._last_line
        for hit in re.finditer(rules.MISSING_PROGRAM, self.log, re.MULTILINE):
            if hit[0].strip() == last or not re.match(rules.SYSTEM_SHELL, hit[0]):
                return Outcome(Status.SETUP, self._seen, f"{hit[0]}. {_NEVER_STARTED}")
        for rule, hit in self._hits(RuleKind.SETUP):
            if self._around(hit) == last:
                return Outcome(Status.SETUP, self._seen, f"{last.rstrip('.')}. {rule.fix}")
        return None

    def _licence_trouble(self) -> str:
        """The line that says that no licence was to be had, if that is why the run failed."""
        lines = [self._around(hit) for hit in re.finditer(rules.LICENCE_BUSY, self.log)]
        errors = [line for line in lines if not re.search(rules.WARNING_LINE, line)]
        if lines and (death := self._death()):
            assert death.signature is not None
            gave_up = death.signature.signal in _DELIBERATE
            return next((line for line in errors if gave_up and line in death.evidence), "")
        last = self._last_line.strip()
        return errors[0] if errors else last if last in lines and self._status != 0 else ""

    def _stopped(self) -> Outcome | None:
        for reported, kind in _KIND_OF_EVENT.items():
            if event := self._seen.last(reported):
                return self._fail(_Ending(kind), note=event.message)
        if self._status != 0 and (line := self._line(rules.OUT_OF_MEMORY)):
            return self._fail(_Ending(Kind.OUT_OF_MEMORY), note=line)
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
        if self._with.ignores_child_deaths:
            child = reported = ""
        if not (own or child or reported):
            return None
        assertion, uncaught = self._line(rules.ASSERTION, last=True), self._line(rules.UNCAUGHT, last=True)
        deliberate = (own or child) in _DELIBERATE
        if not deliberate:
            assertion = uncaught = ""
        kind = Kind.ASSERTION if assertion else Kind.UNCAUGHT if uncaught else Kind.SIGNAL
        if not own and (self._status == 0 or self._seen.last(events.NullBuild)):
            kind = Kind.CHILD_DIED
        end = rules.AFTERMATH.search(self.log)
        said, site = self.log[: end.start() if end else None], fatal_site(self.log)
        picked = self._vendor_cause() or self._matched or reported
        cause = self._transcript(self.log).raised() if assertion or uncaught else None
        cause = cause or Cause.of(assertion or uncaught or picked)
        if not cause.reasons:
            cause = self._transcript(said).last_words(deliberate)
        former = Cause.of(assertion or uncaught or picked or self._errors.last(said))
        return self._fail(
            _Ending(kind, replace(cause, site=cause.site or site)),
            _Ending(kind, replace(former, site=site)),
            signal=own or child,
        )

    def _error(self) -> Outcome | None:
        if self._status == 0 or self._seen.last(events.NullBuild):
            return None
        raised, status = last_exception(self.log), f"status {self._status}"
        if self._status in (126, 127) and not (raised or self._seen.last(events.ToolFailed)):
            last = self._last_line
            message = f"a program could not be found or started (exit status {self._status}): {last}"
            return Outcome(Status.SETUP, self._seen, message)
        vendor, assertion = self._vendor_cause(), self._line(rules.ASSERTION, last=True)
        kind = Kind.ASSERTION if assertion and not vendor else Kind.EXIT
        if raised:
            earlier = self._matched or self._errors.first(self.log[: raised.start])
            lines = Cause.of(vendor) if vendor else Cause.of(raised.message, earlier)
            former = _Ending(Kind.EXCEPTION, replace(lines, site=raised.site), raised.type)
        else:
            lines = Cause.of(vendor or assertion or self._matched or self._errors.first(self.log))
            former = _Ending(kind, lines, status)
        cause = self._transcript(self.log).of_exit()
        if picked := vendor or self._matched:
            cause = replace(Cause.of(picked), exception=cause.exception, site=cause.site)
        ending = (
            _Ending(Kind.EXCEPTION, cause, cause.exception)
            if cause.exception
            else _Ending(kind, cause, status)
        )
        return self._fail(ending, former)

    def _null_build(self) -> Outcome | None:
        seen = self._seen
        null = seen.last(events.NullBuild)
        line = next((self._around(hit) for _, hit in self._hits(RuleKind.FAILURE)), "")
        if not (null or line) and seen.last(events.Completed):
            return None
        message = line or (null.message if null else "the driver ended before it had finished")
        picked = self._vendor_cause() or self._matched
        cause = Cause.of(picked) if picked else self._transcript(self.log).of_exit(last_line_counts=False)
        cause = replace(cause, reasons=[*cause.reasons, message], headline=cause.headline or message, site="")
        former = Cause.of(picked or self._errors.first(self.log), message)
        return self._fail(_Ending(Kind.NULL_BUILD, cause), _Ending(Kind.NULL_BUILD, former))

    def _wanted_fallback(self) -> Outcome | None:
        """Once the nodes are placed, what else goes wrong does not hide the refusal that is being reduced."""
        wanted, found = self._with.refusal, self._fallback() if self._with.refusal else None
        return found if wanted and found and found.refusal and wanted.matches(found.refusal) else None

    def _fallback(self) -> Outcome | None:
        least, seen = self._with.least_offload, self._seen
        return None if least is None else fallback(seen, self._with.refusals(seen), least, self._with.refusal)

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
            outcome = self._fail(_Ending(mismatch.kind), note=mismatch.message, output=mismatch.output)
            return replace(outcome, severity=mismatch.severity)
        if event := seen.last(events.Uncompared):
            return Outcome(Status.UNDECIDED, seen, event.message)
        # The user's own pattern counts even on a line that the backend's rules call harmless.
        matched = self._matched
        if self._with.match and not matched:
            matched = next((line.strip() for line in self._lines if re.search(self._with.match, line)), "")
        return self._fail(_Ending(Kind.LOG_MATCH, Cause.of(matched))) if matched else None

    def _fail(
        self,
        ending: _Ending,
        former: _Ending | None = None,
        note: str = "",
        signal: str = "",
        output: str = "",
    ) -> Outcome:
        """`former` is how scheme 1 reads the run, where that differs."""
        kind, cause, former = ending.kind, ending.cause, former or ending
        frames = native_frames(self.log) if signal else ()
        masked = CAUSE_SEPARATOR.join(mask(line, self._with.names) for line in former.cause.reasons)
        reasons = self._statements(cause.reasons)
        signature = Signature(
            self._seen.stage,
            kind,
            signal,
            ending.code,
            CAUSE_SEPARATOR.join(reasons),
            top_frame(frames),
            cause.site,
            tuple(line for line in self._statements(cause.details) if line not in reasons),
            self._statements(cause.context),
            output,
            SCHEME,
            (former.kind.value, former.code, masked, former.cause.site),
        )
        head = signal if kind is Kind.SIGNAL else kind.value
        if kind is not Kind.SIGNAL and (signal or ending.code):
            head += f" ({signal or ending.code})"
        reason = " ".join((cause.headline or note).split())
        if len(reason) > _MAX_REASON:
            # What makes a line this long is usually a dump, which its statement leaves out.
            reason = self._with.vocabulary.statement(reason)
            reason = reason if len(reason) <= _MAX_REASON else f"{reason[:150]} ... {reason[-240:]}"
        summary = f"{head} at stage {signature.stage}" + (f": {reason}" if reason else "")
        lines = dict.fromkeys((*cause.reasons, *cause.details, *cause.outer))
        evidence = "\n".join(sorted(lines, key=lambda line: self.log.find(line) % (len(self.log) + 1)))
        return Outcome(Status.FAIL, self._seen, summary, signature, evidence, frames, reason=reason)

    def _transcript(self, log: str) -> Transcript:
        return Transcript(log, self._with.vocabulary, self._with.learnt)

    def _statements(self, lines: Sequence[str]) -> tuple[str, ...]:
        statements = (self._with.vocabulary.statement(line) for line in lines)
        return tuple(dict.fromkeys(self._with.learnt.fitted(one) for one in statements if one))

    def _vendor_cause(self) -> str:
        return next((hit[0].strip() for _, hit in self._hits(RuleKind.CAUSE)), "")

    def _hits(self, kind: RuleKind) -> Iterator[tuple[Rule, re.Match[str]]]:
        for rule in self._rules:
            if rule.kind is kind and (hit := self._search(rule.pattern)):
                yield rule, hit

    def _search(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.log, re.MULTILINE)

    def _line(self, pattern: str, last: bool = False) -> str:
        hits = list(re.finditer(pattern, self.log, re.MULTILINE))
        return self._around(hits[-1 if last else 0]) if hits else ""

    def _around(self, hit: re.Match[str]) -> str:
        end = self.log.find("\n", hit.end())
        return self.log[self.log.rfind("\n", 0, hit.start()) + 1 : end if end >= 0 else None].strip()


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
