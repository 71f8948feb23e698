"""The oracle's policies on repeats, timeouts, budgets, the cache and speculation, with a fake runner and clock."""

import dataclasses

import pytest

from bisect_nn import InputError, NoFailureError, ToolchainError
from bisect_nn.failure import Kind, Observation, Verdict
from bisect_nn.failure.events import Completed, Offloaded, OutputMismatch, Undecided
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.reduction.first_failure import find_target
from bisect_nn.reduction.reproducibility import measure_rate
from bisect_nn.search import minimise
from bisect_nn.toolchain.trivial import trivial_models
from tests.oracle.fakes import (
    FOREVER,
    FakeToolchain,
    Model,
    broken,
    fails,
    passes,
    session_on,
    shrinker_in,
    target_in,
    undecided,
)

WHOLE = Model("abcdXefgYh")


def needs(letters, seconds=1.0):
    return lambda model, _: fails(seconds=seconds) if set(letters) <= set(model.digest) else passes()


def shrink(shrinker):
    minimise(shrinker.best.digest, shrinker.asker(lambda keep: Model("".join(keep)) if keep else None))
    return shrinker.best.digest


def verdicts(judge, *digests):
    return [judged.verdict for judged in judge.judge(digests, Model)]


def test_only_the_same_failure_is_progress_and_others_keep_their_smallest_model():
    def behaviour(model, _):
        return (
            fails() if "X" in model.digest else fails("error: another") if "Y" in model.digest else passes()
        )

    with session_on(FakeToolchain(behaviour)) as session:
        shrinker = shrinker_in(session, WHOLE)
        assert not shrinker.offer(map(Model, ["abY", "Y", "Yh", "ab"]))
        assert shrinker.best is WHOLE and [other.model.digest for other in shrinker.others] == ["Y"]
        assert shrink(shrinker) == "X"


def test_a_candidate_that_is_no_smaller_is_run_only_when_going_sideways():
    toolchain = FakeToolchain(needs("X"))
    with session_on(toolchain) as session:
        shrinker, same_size = shrinker_in(session, Model("aX")), Model("bX")
        assert not shrinker.offer([same_size]) and toolchain.models == ["aX"]
        assert [verdict for _, verdict in shrinker.asker(Model, sideways=True)(["bX"])] == [Verdict.SAME]
        assert shrinker.best == same_size


@pytest.mark.parametrize("jobs", [2, 5])
def test_running_ahead_does_not_change_the_result(jobs):
    def behaviour(model, _):
        return fails() if "X" in model.digest or "Y" in model.digest else passes()

    results = []
    for count in (1, jobs):
        with session_on(FakeToolchain(behaviour), jobs=count) as session:
            results.append(shrink(shrinker_in(session, WHOLE)))
    assert results == ["X", "X"]


def test_one_failure_is_proof_and_a_pass_is_repeated():
    toolchain = FakeToolchain(lambda model, before: fails() if model is WHOLE or before == 2 else passes())
    with session_on(toolchain) as session:
        assert verdicts(Oracle(session, target_in(session, WHOLE, repeats=2)), "a") == [Verdict.PASSES]
        assert verdicts(Oracle(session, target_in(session, WHOLE, repeats=9)), "b") == [Verdict.SAME]
    assert (toolchain.models.count("a"), toolchain.models.count("b")) == (2, 3)


@pytest.mark.parametrize(
    ("failures", "runs", "repeats"), [(20, 21, 2), (14, 20, 6), (5, 20, 28), (2, 20, 90)]
)
def test_a_rarer_failure_needs_more_passes(failures, runs, repeats):
    with session_on(FakeToolchain(needs("X"))) as session:
        steady = target_in(session, WHOLE)
    assert (steady.with_failure_rate(failures, runs).repeats, steady.repeats) == (repeats, 1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        steady.repeats = 2


@pytest.mark.parametrize(
    ("behaviour", "rate"),
    [
        (lambda _, before: fails(), (7, 7)),
        (lambda _, before: fails(seconds=90), (2, 2)),
        (lambda _, before: passes() if before % 4 == 3 else fails(), (9, 12)),
    ],
    ids=["steady", "slow", "flaky"],
)
def test_the_result_is_repeated_more_when_flaky_and_less_when_slow(behaviour, rate):
    with session_on(FakeToolchain(behaviour)) as session:
        shrinker = shrinker_in(session, WHOLE)
        assert measure_rate(shrinker.oracle, shrinker.smallest) == rate


@pytest.mark.parametrize(("seconds", "tries"), [(1, 4), (200, 2)])
def test_a_model_that_passes_is_tried_again_but_less_often_on_a_slow_toolchain(seconds, tries):
    toolchain = FakeToolchain(lambda *_: passes(seconds))
    with session_on(toolchain) as session, pytest.raises(NoFailureError, match=f"passed {tries} runs"):
        find_target(session, [(0, WHOLE)])


def test_a_crash_that_shows_only_on_a_later_try_is_known_to_be_flaky():
    crash = Observation(-11, "", 1.0)
    with session_on(FakeToolchain(lambda _, before: crash if before else passes())) as session:
        assert find_target(session, [(0, WHOLE)]).repeats == 2


def test_a_crash_waits_long_for_candidates_and_a_timeout_is_no_verdict():
    toolchain = FakeToolchain(lambda model, _: fails(seconds=30) if model is WHOLE else passes(FOREVER))
    with session_on(toolchain) as session:
        shrinker = shrinker_in(session, WHOLE)
        assert verdicts(shrinker, "a") == [Verdict.UNDECIDED] and shrinker.unanswered == 1
    assert toolchain.runs[-1] == ("a", 600)


def test_a_hang_is_sought_with_short_timeouts_that_follow_the_longest_pass():
    toolchain = FakeToolchain(lambda model, _: passes(FOREVER if "X" in model.digest else 7), timeout=600)
    with session_on(toolchain) as session:
        oracle = Oracle(session, target_in(session, WHOLE, control_seconds=2))
        assert verdicts(oracle, "X", "a", "aX") == [Verdict.SAME, Verdict.PASSES, Verdict.SAME]
        # The stored hang was seen under a shorter timeout, so it no longer counts.
        assert verdicts(oracle, "X", "aX") == [Verdict.SAME] * 2
        list(oracle.repeat(Model("X"), ["last"]))
    assert toolchain.runs[1:] == [("X", 8), ("a", 8), ("aX", 32), ("X", 32), ("X", 600)]


def test_a_toolchain_that_is_only_slow_is_not_taken_for_hung():
    toolchain = FakeToolchain(lambda model, _: passes(15 * model.node_count), timeout=100)
    with session_on(toolchain) as session:
        oracle = Oracle(session, target_in(session, WHOLE, control_seconds=15))
        with pytest.raises(NoFailureError, match="slow, not hung: given more time, it ended after 150 s"):
            verdicts(oracle, "ab")


def test_the_one_wait_past_the_timeout_is_announced_and_needs_room_in_the_budget():
    for budget, longest in ((None, [400]), (600, [])):
        toolchain = FakeToolchain(
            lambda model, _: passes(FOREVER if "X" in model.digest else 30), timeout=100
        )
        with session_on(toolchain, seconds=budget) as session:
            oracle = Oracle(session, target_in(session, WHOLE, control_seconds=30))
            assert verdicts(oracle, "a", "X", "b") == [Verdict.PASSES, Verdict.SAME, Verdict.PASSES]
            assert sum("up to 400 s" in note for note in session.progress.notes) == len(longest)
        assert [timeout for _, timeout in toolchain.runs if timeout > 100] == longest
        assert oracle.hang_in_doubt == (not longest)


def test_a_run_that_the_budget_ends_is_not_taken_for_the_hang():
    toolchain = FakeToolchain(lambda *_: passes(FOREVER), timeout=100)
    with session_on(toolchain, seconds=110) as session, pytest.raises(BudgetSpent):
        verdicts(Oracle(session, target_in(session, WHOLE, control_seconds=10)), "a")
    assert toolchain.now == 110


def test_an_original_that_outlasts_the_budget_is_reported():
    toolchain = FakeToolchain(lambda *_: passes(FOREVER))
    with session_on(toolchain, seconds=50) as session, pytest.raises(InputError, match="Raise --budget"):
        find_target(session, [(0, WHOLE)])
    assert toolchain.now == 50


def test_a_run_does_not_outlast_the_time_budget_and_none_starts_after_it():
    toolchain = FakeToolchain(lambda model, _: fails(seconds=40) if model is WHOLE else passes(40))
    with session_on(toolchain, seconds=100) as session:
        oracle = Oracle(session, target_in(session, WHOLE))
        with pytest.raises(BudgetSpent):
            verdicts(oracle, "a", "b", "c")
        assert toolchain.runs[1:] == [("a", 60), ("b", 20)] and session.budget.elapsed == 100
        assert list(oracle.repeat(WHOLE, ["one", "two"])) == [] and len(toolchain.runs) == 3


def test_runs_that_are_kept_back_stay_for_later_and_stored_ones_are_free():
    with session_on(FakeToolchain(needs("X")), max_runs=4) as session:
        oracle = Oracle(session, target_in(session, WHOLE))
        with session.budget.keeping_back(1), pytest.raises(BudgetSpent):
            verdicts(oracle, "a", "b", "c")
        assert verdicts(oracle, "a", "b", "X", "a") == [*[Verdict.PASSES] * 2, Verdict.SAME, Verdict.PASSES]
        assert session.budget.runs == 4


def test_a_second_start_runs_only_the_original_two_spot_checks_and_what_had_no_verdict(tmp_path):
    def behaviour(model, before):
        return undecided() if model.digest == "Y" else needs("XY")(model, before)

    starts = [FakeToolchain(behaviour), FakeToolchain(behaviour)]
    for toolchain in starts:
        with session_on(toolchain, tmp_path / "cache.sqlite") as session:
            assert shrink(shrinker_in(session, WHOLE)) == "XY"
    assert starts[0].models.count("Y") == 1 and len(starts[0].runs) > 10
    assert starts[1].models == [WHOLE.digest, "XY", "Xe", "Y"]


def test_several_targets_share_a_session_its_stored_runs_and_its_budget():
    def behaviour(model, _):
        return next((fails(f"error: bad {op}") for op in "XY" if op in model.digest), passes())

    toolchain = FakeToolchain(behaviour)
    with session_on(toolchain) as session:
        first, second = (Oracle(session, target_in(session, Model(whole))) for whole in ("abXY", "abY"))
        assert verdicts(first, "X", "Y") == [Verdict.SAME, Verdict.OTHER]
        assert verdicts(second, "X", "Y") == [Verdict.OTHER, Verdict.SAME]
        assert session.budget.runs == len(toolchain.runs) == 4
        assert [shrink(Shrinker(oracle)) for oracle in (second, first)] == ["Y", "X"]


@pytest.mark.parametrize(
    ("original", "candidate", "verdict"),
    [(1000, 10, Verdict.SAME), (1000, 9, Verdict.PASSES), (8, 2, Verdict.SAME), (8, 1.5, Verdict.PASSES)],
)
def test_wrong_numbers_must_stay_clearly_wrong(original, candidate, verdict):
    def behaviour(model, _):
        severity = original if model is WHOLE else candidate
        return Observation(
            0, "", 1.0, [Completed(), OutputMismatch(kind=Kind.WRONG_NUMBERS, severity=severity)]
        )

    with session_on(FakeToolchain(behaviour)) as session:
        assert verdicts(shrinker_in(session, WHOLE), "a") == [verdict]


def test_a_candidate_that_is_not_offloaded_at_all_casts_no_doubt_on_minimality():
    declined = Observation(3, "", 1.0, [Offloaded(0, 1), Undecided("not exercised")])
    with session_on(FakeToolchain(lambda model, _: fails() if model is WHOLE else declined)) as session:
        shrinker = shrinker_in(session, WHOLE)
        assert verdicts(shrinker, "a") == [Verdict.UNDECIDED] and not shrinker.unanswered


def test_a_setup_error_ends_the_search_only_if_a_trivial_model_gets_it_too():
    with Workspace() as workspace:
        trivial, original = trivial_models(workspace)
        answers = {original.digest: fails(), trivial.digest: passes()}
        with session_on(FakeToolchain(lambda model, _: answers.get(model.digest, broken()))) as session:
            shrinker = shrinker_in(session, original)
            assert verdicts(shrinker, "a") == [Verdict.UNDECIDED]
            del answers[trivial.digest]
            with pytest.raises(ToolchainError, match="licence has expired"):
                verdicts(shrinker, "b")
