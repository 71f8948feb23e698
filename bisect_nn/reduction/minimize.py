"""Run the passes and the scrubber until the result stands up to its checks."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bisect_nn.bundle.posting import FEW_VALUES
from bisect_nn.bundle.repro import Repro
from bisect_nn.failure import Kind, Outcome, Verdict
from bisect_nn.failure.accuracy import Fault
from bisect_nn.graph.edit.cut import cut
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.shrinker import Flaky, Revised, Shrinker
from bisect_nn.oracle.target import Failing
from bisect_nn.reduction.backtraces import Backtraces
from bisect_nn.reduction.culprits import culprits_of
from bisect_nn.reduction.end_state import end_state
from bisect_nn.reduction.first_failure import CONTROL, after_control_run
from bisect_nn.reduction.passes import (
    FINAL_SWEEP,
    FINDING,
    PARTS_AND_REST,
    SMALLER_NODES,
    SMALLER_PARTS,
    TRIMMING,
    Pass,
)
from bisect_nn.reduction.phases import Phase
from bisect_nn.reduction.plan import Plan
from bisect_nn.reduction.reproducibility import check_numbers_repeat, failures_so_far, measure_rate
from bisect_nn.reduction.scrub import Scrubber
from bisect_nn.text.units import counted

_SCRUB_RUNS = 12
# Group testing rarely leaves an innocent node among so few, so trimming them can wait for the last sweep.
_FEW_NODES = 5
_NAMED = 8
# The search goes on for a rare failure as long as one candidate's passes take no more runs and seconds than this.
_MOST_PASSES, _MOST_SECONDS_OF_PASSES = 100, 1800.0
_MANY_PASSES = 10
_AGAIN_AND_AGAIN = 3
# Another round on a hang takes about this many full timeouts.
_WAITS_OF_A_ROUND = 8


class NotScrubbedError(Exception):
    """The result still holds values or names that the failure has not been shown to need."""


class Minimizer:
    """Shrinks and scrubs in rounds. A check on the result, where runs are cheap, can start a new round.

    There are three such checks. The toolchain may be flaky, so that passes must be repeated. A hang may have
    been only a slow run. Or gdb may show that two crashes were two bugs. The search itself starts one when
    it has learnt that it misread a log.
    """

    def __init__(self, shrinker: Shrinker, plan: Plan) -> None:
        self._shrinker, self._plan, self._oracle = shrinker, plan, shrinker.oracle
        self._budget, self._progress = self._oracle.session.budget, self._oracle.session.progress
        self._backtraces = Backtraces(shrinker, plan.backtrace)
        self._too_rare = ""
        self._unscrubbed: Failing | None = None
        self._is_manual = self._oracle.session.runner.toolchain.is_manual
        self._has_searched = False
        self._announced = ""

    def run(self) -> Repro:
        """Raises NotScrubbedError if the result is not safe to post."""
        shrinker, start = self._shrinker, None
        while True:
            try:
                if start:
                    with contextlib.suppress(BudgetSpent), self._keeping_runs_for_scrubbing():
                        shrinker.recover(start)
                if repro := self._round():
                    return repro
                start = None
            except Revised:
                start = self._unscrubbed or shrinker.smallest
            except Flaky:
                start = self._unscrubbed or shrinker.smallest
                # A small model soon gets to the checks, which measure the rate of what is posted.
                if shrinker.best.node_count > _NAMED:
                    with self._progress.phase(Phase.CHECK), self._keeping_runs_for_scrubbing():
                        shrinker.begin("repeat")
                        self._adopt_rate(*measure_rate(self._oracle, shrinker.smallest))
            self._unscrubbed = None

    def _round(self) -> Repro | None:
        """None if a check calls for another round."""
        shrinker, oracle = self._shrinker, self._oracle
        # Only a run with the full timeout shows that the result hangs.
        with self._budget.keeping_back(0, seconds=oracle.timeouts.full if oracle.target.is_hang else 0):
            with self._progress.phase(Phase.FIND), self._keeping_runs_for_scrubbing():
                finished, scrubber = self._fewer_nodes()
            ops_suffice = scrubber is not None
            with self._progress.phase(Phase.SIMPLIFY):
                if scrubber is None:
                    finished, scrubber = self._simplify(finished)
            scrubbed, unanswered = shrinker.best, shrinker.unanswered
            sweep = TRIMMING if ops_suffice else FINAL_SWEEP
            with self._progress.phase(Phase.CHECK):
                if finished and oracle.target.repeats > 1:
                    finished = self._trim(sweep)
                    sweep, unanswered = FINAL_SWEEP, shrinker.unanswered
                if finished and shrinker.best is scrubbed:
                    with oracle.session.distrusting_earlier_starts():
                        finished = self._apply(sweep)
        if shrinker.best is not scrubbed:
            # Go on from the scrubbed model, since the same cut of the unscrubbed one need not fail.
            return None
        with self._progress.phase(Phase.CHECK):
            return self._checked(scrubber, finished, shrinker.unanswered - unanswered, ops_suffice)

    def _checked(
        self, scrubber: Scrubber, finished: bool, unanswered: int, ops_suffice: bool
    ) -> Repro | None:
        """`unanswered` counts the models of the last sweep that got no verdict."""
        shrinker, oracle = self._shrinker, self._oracle
        self._backtraces.start_early(finished)
        shrinker.begin("repeat")
        self._learn_from_a_repeat()
        check_numbers_repeat(shrinker)
        to_come = self._backtraces.crashes_to_expect(finished)
        seen_to_fail = failures_so_far(shrinker, ops_suffice) if finished else 0
        failures, runs = measure_rate(
            oracle, shrinker.smallest, seen_to_fail + to_come, may_shrink=finished and self._is_small()
        )
        if failures < runs and self._backtrack_after_passes(failures, runs, finished):
            return None
        traced = self._backtraces.of_result()
        if finished and traced and self._backtrack_to_other_frame(traced):
            return None
        if to_come and not self._backtraces.crashes_to_expect(finished):
            return self._checked(scrubber, finished, unanswered, ops_suffice)
        if not scrubber.finished and (scrubber.untouched or scrubber.kept_values > FEW_VALUES):
            raise NotScrubbedError
        stops = [*self._stops(finished), *self._near_matches()]
        doubts = list(stops)
        if unanswered:
            doubts.append(
                f"The model may not be minimal: {counted(unanswered, 'smaller one')} got no verdict."
            )
        return Repro(
            original=oracle.target.original.model,
            model=shrinker.best,
            outcome=shrinker.best_outcome,
            backtrace=traced.frames if traced else (),
            reproduced=(failures, runs),
            minimal=not doubts,
            kept=scrubber.declaration(),
            warnings=[*self._backtraces.warnings, *self._cautions(traced), *doubts],
            stopped_early=bool(stops),
            kept_values=scrubber.kept_values,
            unscrubbed_by=scrubber.flags_given,
        )

    def _apply(self, passes: Sequence[Pass]) -> bool:
        """Returns False if the search has to stop: the budget ran out, or the failure is too rare."""
        if self._too_rare:
            return False
        try:
            for run in passes:
                self._shrinker.begin(run.__name__.replace("_", " "))
                run(self._shrinker)
        except BudgetSpent:
            return False
        return True

    def _trim(self, passes: Sequence[Pass]) -> bool:
        """Like `_apply`. Among few nodes a lucky pass costs little, since the last sweep asks again in full."""
        with self._oracle.hastily() if self._is_small() else contextlib.nullcontext():
            return self._apply(passes)

    def _keeping_runs_for_scrubbing(self) -> contextlib.AbstractContextManager[None]:
        return self._budget.keeping_back(self._budget.share(_SCRUB_RUNS, least=1))

    def _learn_from_a_repeat(self) -> None:
        """A word that changes in every run must not pass for flakiness. The repeats find this run in the cache."""
        shrinker = self._shrinker
        for verdict, again in (
            ()
            if self._oracle.target.is_hang or self._is_manual
            else self._oracle.repeat(shrinker.best, ["repeat 0"])
        ):
            if verdict is Verdict.OTHER and shrinker.learner.learn_from_repeat(shrinker.smallest, again):
                raise Revised

    def _fewer_nodes(self) -> tuple[bool, Scrubber | None]:
        """Whether the passes ran to their end, and the scrubber if the end state has been reached already."""
        shrinker, count = self._shrinker, None
        is_found, self._has_searched = self._has_searched and self._is_small(), True
        # Each round builds on the last one's cuts, and what it asks again is in the cache.
        while count != shrinker.best.node_count:
            count = shrinker.best.node_count
            if not (is_found or self._apply(FINDING)):
                return False, None
            is_found = False
            if self._is_small() and (scrubber := self._try_end_state()):
                self._check_harness()
                return True, scrubber
            if not self._trim(TRIMMING):
                return False, None
        self._check_harness()
        return True, None

    def _is_small(self) -> bool:
        best = self._shrinker.best
        return len(best.index.units) == best.node_count <= _FEW_NODES

    def _try_end_state(self, passes: Sequence[Pass] = SMALLER_NODES) -> Scrubber | None:
        """Offer the best model as these passes would leave it at best, and scrubbed."""
        shrinker, plan, target = self._shrinker, self._plan, self._oracle.target
        self._announce()
        # Smaller sizes can turn a hang into a slow run.
        if target.is_hang or self._too_rare or shrinker.best.node_count > _NAMED:
            return None
        with self._progress.phase(Phase.SIMPLIFY), contextlib.suppress(BudgetSpent):
            shrinker.begin("all at once")
            before, plain = shrinker.smallest, end_state(shrinker.smallest, passes, target.original.model)
            scrubber = Scrubber(shrinker, plan.keep_weights, plan.keep_names, plain)
            if scrubber.try_once():
                self._unscrubbed = before
                return scrubber
        return None

    def _announce(self) -> None:
        best = self._shrinker.best
        named = ", ".join(f"{culprit.op_type} {culprit.name!r}" for culprit in culprits_of(best))
        if (
            best.node_count <= _NAMED
            and best is not self._oracle.target.original.model
            and named != self._announced
        ):
            self._announced = named
            self._progress.say(f"this much of the model fails in the same way: {named}")

    def _simplify(self, finished: bool) -> tuple[bool, Scrubber]:
        """`finished` says whether the search for fewer nodes ran to its end, and the result whether this one did."""
        with self._keeping_runs_for_scrubbing():
            if finished and (scrubber := self._try_end_state()):
                return True, scrubber
            if finished and not self._is_manual:
                full_size = self._shrinker.smallest
                for parts, rest in PARTS_AND_REST:
                    passed = self._shrinker.passes
                    finished = finished and self._apply(parts)
                    # A part that proved to be needed may be all that the end state lacked.
                    is_explained = finished and self._shrinker.passes > passed
                    if is_explained and (scrubber := self._try_end_state(rest)):
                        return True, scrubber
                finished = finished and self._smaller_parts(full_size)
        self._unscrubbed = self._shrinker.smallest
        return finished, self._scrub()

    def _smaller_parts(self, full_size: Failing) -> bool:
        finished = self._apply(SMALLER_PARTS)
        # Smaller sizes can turn a hang into a slow run, and there may be no time to search again if so.
        is_short = self._budget.seconds_left() < _WAITS_OF_A_ROUND * self._oracle.timeouts.full
        in_doubt = self._oracle.target.is_hang and (not finished or (is_short and self._may_be_only_slow()))
        if in_doubt and self._shrinker.smallest is not full_size:
            self._shrinker.go_on_from(full_size)
        return finished

    def _may_be_only_slow(self) -> bool:
        """Whether the best model hung under a shorter timeout than the runs since then have called for."""
        waited = self._shrinker.best_outcome.observation.seconds
        return self._oracle.target.is_hang and waited < self._oracle.timeouts.candidate

    def _check_harness(self) -> None:
        """If every candidate failed, suspect the setup. If none did, suspect how nnbisect writes models."""
        oracle, original = self._oracle, self._oracle.target.original.model
        if not oracle.saw_a_pass and not oracle.target.control_seconds:
            self._shrinker.begin(CONTROL)
            oracle.retarget(after_control_run(oracle.session, oracle.target))
        if self._shrinker.best is original and original.node_count > 1:
            with contextlib.suppress(BudgetSpent):
                rebuilt = next(
                    self._shrinker.judge([original.index.units], lambda units: cut(original, units))
                )
                if rebuilt.verdict is not Verdict.SAME:
                    oracle.session.distrust_forks(oracle.target)
                if rebuilt.verdict is not Verdict.SAME and oracle.target.repeats == 1:
                    self._progress.note(
                        "no part of the model fails, and nor does the whole once nnbisect has written it anew. "
                        "Either the failure is rare, or it lies in how the file is encoded and nnbisect lost it."
                    )

    def _scrub(self) -> Scrubber:
        self._shrinker.begin("scrub")
        scrubber = Scrubber(self._shrinker, self._plan.keep_weights, self._plan.keep_names)
        with contextlib.suppress(BudgetSpent):
            scrubber.run()
        return scrubber

    def _backtrack_after_passes(self, failures: int, runs: int, finished: bool) -> bool:
        """The result did not fail every time. Returns whether that calls for another round."""
        oracle = self._oracle
        if self._may_be_only_slow():
            self._progress.note(
                "what looked like the hang was a slow run; searching again with a longer timeout"
            )
            self._shrinker.go_on_from(oracle.target.original)
            return True
        if not (self._adopt_rate(failures, runs) and finished and not self._too_rare):
            return False
        self._shrinker.go_on_from(self._unscrubbed or self._shrinker.smallest)
        return True

    def _adopt_rate(self, failures: int, runs: int) -> bool:
        """Ask for the passes that this rate calls for, and say whether they are more than before."""
        oracle, before = self._oracle, self._oracle.target.repeats
        if runs and not failures and self._shrinker.best is oracle.target.original.model:
            oracle.session.distrust_forks(oracle.target)
        self._shrinker.knows_rate = True
        # The run that found this model counts too.
        oracle.retarget(oracle.target.with_failure_rate(failures + 1, runs + 1))
        needed = oracle.target.repeats
        if needed == before:
            return False
        oracle.session.remember_passes_needed(oracle.target)
        seconds = needed * self._shrinker.best_outcome.observation.seconds
        if needed > _MOST_PASSES or (needed > _MANY_PASSES and seconds > _MOST_SECONDS_OF_PASSES):
            self._too_rare = f"a failure in {failures} of {runs} runs is too rare to search on"
        advice = ". With --repeat, each run can infer many times" if needed > _MANY_PASSES else ""
        self._progress.note(
            f"the failure is flaky ({failures} of {runs} runs), so a model must pass {needed} times{advice}"
        )
        return True

    def _backtrack_to_other_frame(self, traced: Outcome) -> bool:
        frame = self._backtraces.other_frame_of_original(traced)
        if frame:
            self._progress.note(f"the original crashes elsewhere, in {frame}; searching again for that")
            self._shrinker.others.add(Failing(self._shrinker.best, traced))
            self._oracle.retarget(replace(self._oracle.target, required_frame=frame))
            self._shrinker.go_on_from(self._oracle.target.original)
        return bool(frame)

    def _cautions(self, traced: Outcome | None) -> Iterator[str]:
        """The reasons to doubt that the result shows the original's failure."""
        signature = self._oracle.target.signature
        told = signature.cause or signature.details or signature.frame or signature.site
        if signature.kind in (Kind.SIGNAL, Kind.CHILD_DIED, Kind.EXIT) and not (told or traced):
            yield (
                "The match is weak: with no message and no backtrace, the result is only known to end as the "
                f"original does, with {signature.signal or signature.code}."
            )
        if signature.kind is Kind.FALLBACK and not told:
            yield (
                "The match is weak: the toolchain gives no reason, so the result is only known to leave "
                f"{signature.code or 'a node'} on the CPU, as the original does."
            )
        if self._shrinker.best_outcome.fault is Fault.UNKNOWN:
            yield "The cause is unknown: this may be what the precision gives, and no bug of the toolchain."
        if self._shrinker.best.unrunnable() and not self._oracle.target.original.model.unrunnable():
            yield "The result cannot run on its own inputs, as it comes from a branch that the original does not take."
        if self._oracle.hang_in_doubt:
            yield "The toolchain may be slow and not hung: the budget had no room for a longer wait."

    def _stops(self, finished: bool) -> Iterator[str]:
        """Why the search ended before it had tried every smaller model."""
        if self._too_rare:
            yield f"The model may not be minimal: {self._too_rare}."
        elif not finished:
            left, before = self._shrinker.best.node_count, self._oracle.target.original.model.node_count
            yield (
                f"The budget ran out, so the model is not minimal. It still shows {left:,} of the original's "
                f"{before:,} nodes ({left / before:.0%} of its architecture)."
            )

    def _near_matches(self) -> Iterator[str]:
        """Why the search may have been held up by a word that it could not see to vary."""
        near = [
            one
            for one in self._shrinker.learner.near_matches()
            if one.model.node_count < self._shrinker.best.node_count
        ]
        if len(near) >= _AGAIN_AND_AGAIN:
            text = (
                f"{len(near)} smaller models failed in nearly the same words, and were not taken for the same failure. "
                "If they are, give the words that matter with --match."
            )
            # One other wording is likely to be another bug. Many are likely to hold a name that varies.
            if len({one.signature.loose() for one in near}) >= _AGAIN_AND_AGAIN:
                yield f"The model may not be minimal: {text}"
            else:
                self._progress.note(text.removesuffix("."))
