"""Run the result again: to measure how often it fails, and as a last check before the bundle is written."""

from dataclasses import replace
from typing import NoReturn

from bisect_nn.bundle.repro import Repro
from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.failure import Kind, Verdict
from bisect_nn.failure.kinds import MISMATCHES
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.shrinker import Flaky, Shrinker
from bisect_nn.oracle.target import Failing
from bisect_nn.text.units import counted
from bisect_nn.toolchain.kinds.base import Start

# Ten failing runs miss a rate of 70% once in 35 times, and a little more often where a lucky pass goes unsuspected.
_STEADY = 10
_REPEATS, _FEW_REPEATS = 7, 2
REPEATS_IF_FLAKY = 12
# A rare failure is run on until it has come a few times, as far as these runs and seconds allow.
_ENOUGH_FAILURES, _MOST_REPEATS, _MOST_SECONDS = 3, 100, 600.0
_SLOW_SECONDS = 60.0
_LEAST_LAST_CHECKS = 10
# Until the rate is measured, a model must pass this often. At a rate of 90%, 1 in 1,000 does so by luck.
PASSES_IN_DOUBT = 3
_BOTH_VERDICTS = "a model has both passed and failed, so the failure is flaky"


def failures_so_far(shrinker: Shrinker, ops_suffice: bool) -> int:
    """The runs of the search that speak for a steady failure. Raises Flaky if one of its passes was luck."""
    oracle, steadiness = shrinker.oracle, shrinker.steadiness
    if oracle.target.repeats > 1 or oracle.target.is_hang or oracle.session.runner.toolchain.is_manual:
        return 0
    suspect = steadiness.suspect_pass(shrinker.best, ops_suffice)
    if suspect and any(
        verdict is Verdict.SAME for verdict, _ in oracle.repeat(suspect, ["again 0", "again 1"])
    ):
        _doubt_passes(oracle, _BOTH_VERDICTS)
    return steadiness.failures(shrinker.best, ops_suffice and not suspect)


def check_numbers_repeat(shrinker: Shrinker) -> None:
    """Raises Flaky if the result's error varies by more than the tolerance, as with a race or unset memory.

    Such numbers can also come out right by luck. The repeats find these runs in the cache.
    """
    oracle, first = shrinker.oracle, shrinker.best_outcome
    if oracle.target.repeats > 1 or first.kind not in MISMATCHES or oracle.session.runner.toolchain.is_manual:
        return
    runs = oracle.repeat(shrinker.best, (f"repeat {n}" for n in range(_FEW_REPEATS)))
    if any(verdict is Verdict.SAME and abs(again.severity - first.severity) > 1 for verdict, again in runs):
        _doubt_passes(oracle, "the wrong numbers differ from run to run, so the failure may be flaky")


def _doubt_passes(oracle: Oracle, why: str) -> NoReturn:
    oracle.retarget(replace(oracle.target, repeats=PASSES_IN_DOUBT))
    oracle.session.progress.note(why)
    raise Flaky


def measure_rate(
    oracle: Oracle, result: Failing, seen_to_fail: int = 0, may_shrink: bool = False
) -> tuple[int, int]:
    """How many times the result fails, in how many runs. For a hang, only a run that ends is counted.

    `seen_to_fail` counts the earlier runs that speak for a steady failure. With `may_shrink`, the first sign of
    flakiness raises Flaky, so that the rate is not measured on a model which the search is about to replace.
    """
    if oracle.session.runner.toolchain.is_manual:
        return 1, 1
    if oracle.target.is_hang:
        # The last check will find this run in the cache, so the full timeout is paid only once.
        runs = oracle.repeat(result.model, [_last_check_label(oracle, 0)], Start.COLD)
        return 0, sum(verdict not in (Verdict.SAME, Verdict.UNDECIDED) for verdict, _ in runs)
    # Placing nodes is a decision and no accident, so a fallback needs few repeats too.
    is_enough = result.outcome.observation.seconds > _SLOW_SECONDS or result.outcome.kind is Kind.FALLBACK
    count = _FEW_REPEATS if is_enough else _REPEATS
    # Wrong numbers are what a race gives, and it gets rarer as the model shrinks.
    if result.outcome.kind not in MISMATCHES:
        count = max(1, min(count, _STEADY - seen_to_fail - 1))  # The last check is one more.
    verdicts: list[Verdict] = []
    for numbers in (range(count), range(count, REPEATS_IF_FLAKY)):
        for verdict, _ in oracle.repeat(result.model, (f"repeat {n}" for n in numbers)):
            if may_shrink and verdict is Verdict.PASSES and oracle.target.repeats == 1:
                _doubt_passes(oracle, _BOTH_VERDICTS)
            verdicts.append(verdict)
        if oracle.target.repeats == 1 and all(verdict is Verdict.SAME for verdict in verdicts):
            break
    else:
        most = min(_MOST_REPEATS, int(_MOST_SECONDS / max(result.outcome.observation.seconds, 1)))
        for number in range(REPEATS_IF_FLAKY, most):
            if verdicts.count(Verdict.SAME) < _ENOUGH_FAILURES:
                verdicts += [verdict for verdict, _ in oracle.repeat(result.model, [f"repeat {number}"])]
    decided = [verdict for verdict in verdicts if verdict is not Verdict.UNDECIDED]
    return decided.count(Verdict.SAME), len(decided)


def last_check(oracle: Oracle, repro: Repro) -> Repro:
    """The repro with a failing run that was made for this purpose, from a cold start. Raises if it no longer fails."""
    if oracle.session.runner.toolchain.is_manual:
        return repro
    most, runs, attempts = max(_LEAST_LAST_CHECKS, 2 * oracle.target.repeats), 0, 0
    for attempt in range(most):
        for verdict, outcome in oracle.repeat(repro.model, [_last_check_label(oracle, attempt)], Start.COLD):
            if verdict is not Verdict.SAME and (oracle.target.repeats == 1 or attempt + 1 == most):
                oracle.session.distrust_forks(oracle.target)
            runs += verdict is not Verdict.UNDECIDED
            attempts += 1
            if verdict is Verdict.SAME:
                reproduced = repro.reproduced[0] + 1, repro.reproduced[1] + runs
                backtrace = outcome.frames or repro.backtrace
                checked = replace(repro, outcome=outcome, backtrace=backtrace, reproduced=reproduced)
                return _with_late_flakiness(oracle, checked) if runs > 1 else checked
    # A few passes of a failure that is known to be flaky are no surprise.
    if not runs or runs < oracle.target.repeats:
        return _unchecked(oracle, repro, runs)
    if attempts < most:
        raise InputError(
            "the result passed its last check, so the failure is flaky, and the budget left no run to try "
            "again. The same command goes on from here."
        )
    oracle.session.forget_runs(oracle.target.scope)
    raise ToolchainError(
        f"the reduced model failed during the search, but not in {counted(runs, 'last check')}, so no bundle "
        "was written. The toolchain has changed, or fails only rarely. The same command now starts afresh."
    )


def _with_late_flakiness(oracle: Oracle, repro: Repro) -> Repro:
    """Take back all that rests on single passes, if the last check is the first run to show that they can lie."""
    if oracle.target.repeats > 1:
        return repro
    oracle.retarget(oracle.target.with_failure_rate(*repro.reproduced))
    warning = "The failure proved flaky only at the last check, so the model may not be minimal."
    return replace(repro, minimal=False, warnings=[*repro.warnings, warning], stopped_early=True)


def _unchecked(oracle: Oracle, repro: Repro, passes: int) -> Repro:
    """The repro as the search last saw it fail, when there can be no further verdict."""
    warning = "The budget ran out, or the toolchain gave no verdict, before the result had failed once more"
    warning += " with the full timeout, so it may be only slow." if oracle.target.is_hang else "."
    failures, runs = repro.reproduced
    return replace(repro, reproduced=(failures + 1, runs + 1 + passes), warnings=[*repro.warnings, warning])


def _last_check_label(oracle: Oracle, attempt: int) -> str:
    """The cache label of a last check.

    An interrupted run reuses it, and after a finished run the check is made anew.
    """
    return f"last {oracle.session.times_finished(oracle.target)}.{attempt}"
