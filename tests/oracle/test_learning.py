"""What the runs teach about a failure's signature, with a fake runner."""

import random
from dataclasses import replace

import pytest

from bisect_nn.failure import Observation, Verdict
from bisect_nn.failure.events import Completed, OutputMismatch
from bisect_nn.failure.kinds import Kind
from bisect_nn.oracle.shrinker import Revised
from bisect_nn.search import minimise
from tests.oracle.fakes import FakeToolchain, Model, fails, passes, session_on, shrinker_in

WHOLE = Model("abcdXefgYhijklmn")


def shrunk(behaviour):
    """The shrinker after a search, which starts over whenever a verdict is revised."""
    with session_on(FakeToolchain(behaviour)) as session:
        shrinker, start = shrinker_in(session, WHOLE), None
        while True:
            try:
                if start:
                    shrinker.recover(start)
                minimise(
                    shrinker.best.digest, shrinker.asker(lambda keep: Model("".join(keep)) if keep else None)
                )
                return shrinker
            except Revised:
                start = shrinker.smallest


def saying(message):
    return lambda model, _: fails(message(model)) if "X" in model.digest else passes()


def test_a_line_that_a_passing_run_prints_keeps_no_node_in_the_result():
    def behaviour(model, _):
        harmless = "ERROR: a fast path is missing\n" * ("Y" in model.digest)
        return (
            fails(f"{harmless}ERROR: the table overflows")
            if "X" in model.digest
            else replace(passes(), log=harmless)
        )

    shrinker = shrunk(behaviour)
    assert shrinker.best.digest == "X" and not list(shrinker.others)
    assert shrinker.oracle.target.signature.cause == "ERROR: the table overflows"


def test_a_search_that_followed_a_harmless_line_goes_back():
    def behaviour(model, _):
        harmless = "ERROR: a fast path is missing\n" * ("a" in model.digest)
        if "Y" in model.digest:
            return fails(f"{harmless}ERROR: the table overflows")
        return fails(harmless) if "X" in model.digest else replace(passes(), log=harmless)

    assert shrunk(behaviour).best.digest == "Y"


def test_a_word_that_differs_between_two_runs_of_one_model_is_noise():
    draw = random.Random(0)
    shrinker = shrunk(saying(lambda _: f"error: job {''.join(draw.choices('qwrtzpsd', k=6))} has no buffer"))
    assert shrinker.best.digest == "X" and not list(shrinker.others)
    assert shrinker.oracle.target.signature.cause == "error: job <any> has no buffer"


def test_a_word_that_follows_the_size_of_the_graph_is_a_variable():
    shrinker = shrunk(saying(lambda model: f"error: the plan p{model.node_count}q has no buffer"))
    assert shrinker.best.digest == "X" and not shrinker.learner.near_matches()


def test_words_and_codes_are_never_variables_and_their_near_matches_are_counted():
    for wording, near in (
        (lambda n: f"the {'abcdefghijklmnopq'[n]}ish plan", True),
        (lambda n: f"code {n}", False),
    ):
        shrinker = shrunk(
            saying(lambda model, wording=wording: f"error: no buffer for {wording(model.node_count)}")
        )
        assert shrinker.best.digest == WHOLE.digest
        assert (len(shrinker.learner.near_matches()) >= 3) == near


@pytest.mark.parametrize("wording", ["the call gave rc={}", "it failed with error {}", "E1{:03} has come up"])
def test_a_code_that_takes_many_values_is_still_no_variable(wording):
    assert (
        shrunk(saying(lambda model: "ERROR " + wording.format(model.node_count))).best.digest == WHOLE.digest
    )


def test_each_other_failure_is_listed_once():
    def behaviour(model, _):
        if model is WHOLE:
            return fails("error: the table overflows")
        return fails(f"error: lv{model.node_count} has the shape {[2] * model.node_count}")

    assert len(list(shrunk(behaviour).others)) == 1


def test_failures_with_one_headline_are_listed_once_whatever_follows_it():
    def behaviour(model, _):
        if model is WHOLE:
            return fails("error: the table overflows")
        return fails(
            f"error: a rank of {model.node_count} is too high here\nerror: so {model.digest} is left out"
        )

    assert len(list(shrunk(behaviour).others)) == 1


def test_other_values_may_not_turn_a_slight_mismatch_into_garbage():
    def behaviour(model, _):
        share = {"slight": 0.02, "spread": 0.3, "broken": 1.0}[model.digest]
        return Observation(
            0, "", 1.0, [Completed(), OutputMismatch(kind=Kind.WRONG_NUMBERS, severity=50, share=share)]
        )

    with session_on(FakeToolchain(behaviour)) as session:
        ask = shrinker_in(session, Model("slight")).asker(Model, sideways=True)
        assert list(ask(["broken", "spread"])) == [("broken", Verdict.OTHER), ("spread", Verdict.SAME)]
