from hypothesis import given, settings
from hypothesis import strategies as st

from bisect_nn.failure import Verdict
from bisect_nn.search import CutPoints, Hypothesis, first, group_test, least, minimise, one_by_one

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def counting(fails):
    asked = []
    return asked, one_by_one(lambda probe: asked.append(probe) or fails(probe))


@seeded
@given(st.integers(1, 60), st.data())
def test_minimise_finds_exactly_the_needed_items(count, data):
    needed = data.draw(st.sets(st.integers(0, count - 1), max_size=5))
    assert minimise(range(count), one_by_one(needed.issubset)) == sorted(needed)


@seeded
@given(st.integers(1, 12), st.randoms(use_true_random=False))
def test_minimise_ends_one_minimal_on_any_predicate(count, random):
    verdicts = {tuple(range(count)): True}

    def fails(items):
        return verdicts.setdefault(tuple(items), random.random() < 0.3)

    kept = minimise(range(count), one_by_one(fails))
    assert fails(kept)
    assert not any(fails(kept[:at] + kept[at + 1 :]) for at in range(len(kept)))


@seeded
@given(st.integers(1, 5000), st.data())
def test_least_finds_the_boundary_whatever_the_guesses(high, data):
    limit = data.draw(st.integers(1, high))
    guesses = data.draw(st.lists(st.integers(-3, 6000), max_size=4))
    asked, ask = counting(lambda size: size >= limit)
    assert least(1, high, ask, guesses) == limit
    assert len(asked) <= high.bit_length() + len(guesses)


def test_first_stops_asking_at_the_first_failure():
    asked, ask = counting(lambda number: number == 2)
    assert first(ask, range(10)) == 2
    assert asked == [0, 1, 2]


def classes_of(count, kinds):
    return [Hypothesis(1, [frozenset([at]) for at in range(kind, count, kinds)]) for kind in range(kinds)]


def test_group_testing_costs_runs_by_kinds_and_not_by_size():
    asked, ask = counting(lambda probe: any(at % 16 == 11 for at in probe))
    assert group_test(range(16_000), classes_of(16_000, 16), 0.1, ask) == {11}
    assert len(asked) <= 7
    assert max(map(len, asked)) < 16


@seeded
@given(
    st.sets(st.integers(0, 39), min_size=1, max_size=4),
    st.lists(st.floats(0.01, 100), min_size=8, max_size=8),
)
def test_wrong_weights_never_lose_the_failure(needed, weights):
    hypotheses = [
        Hypothesis(weight, one.subsets) for weight, one in zip(weights, classes_of(40, 8), strict=True)
    ]
    assert needed <= group_test(range(40), hypotheses, 0.1, one_by_one(needed.issubset))


def test_group_testing_gives_up_when_no_probe_gets_an_answer():
    asked = []

    def ask(probes):
        for probe in probes:
            asked.append(probe)
            yield probe, Verdict.UNDECIDED

    assert len(group_test(range(40), classes_of(40, 8), 0.1, ask)) == 40
    assert 0 < len(asked) <= 10


def test_probes_get_the_feeders_of_a_kind_that_fails_otherwise_at_a_cut():
    kinds = [at % 4 for at in range(40)]
    verdicts = []

    def ask(probes):
        for probe in probes:
            is_cut = any(kinds[at] == 1 and at - 1 not in probe for at in probe)
            verdicts.append(Verdict.OTHER if is_cut else Verdict.SAME if 22 in probe else Verdict.PASSES)
            yield probe, verdicts[-1]

    hypotheses = [Hypothesis(1, [frozenset([at])]) for at in [*range(0, 40, 2), *range(1, 40, 2)][::-1]]
    cuts = CutPoints([[at - 1] * (at > 0) for at in range(40)], kinds)
    assert group_test(range(40), hypotheses, 0.1, ask, cuts) == {22}
    assert 0 < verdicts.count(Verdict.OTHER) <= 2


def test_weights_find_a_likely_boundary_sooner_and_an_unlikely_one_all_the_same():
    weights = [100 if number % 250 == 0 else 0.1 for number in range(1001)]
    for limit, most in ((750, 5), (751, 16)):
        asked, ask = counting(lambda size, limit=limit: size >= limit)
        assert least(1, 1000, ask, weights=weights) == limit
        assert len(asked) <= most
