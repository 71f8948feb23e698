"""The choice of layers, and the few toolchain runs that settle it."""

import itertools
import random
from types import SimpleNamespace

import pytest

from bisect_nn import Accuracy
from bisect_nn.failure.accuracy import sqnr_of
from bisect_nn.layerwise.frontier import frontier
from bisect_nn.layerwise.layers import Link
from bisect_nn.layerwise.least_to_widen import Goal, Search

NOISES = {Link((str(at),), frozenset({at}), at): 0.01 * 0.9**at for at in range(100)}
SETS = [frozenset(range(count)) for count in range(101)]


def chain_with_skips(seed, count=10):
    dice = random.Random(seed)
    touched = [{at} for at in range(count)] + [
        {at, at + 1, min(at + dice.choice([1, 1, 3]), count - 1)} for at in range(count - 1)
    ]
    return {
        Link((str(n),), frozenset(one), min(one)): 10 ** dice.uniform(-4, 0) for n, one in enumerate(touched)
    }


def left(noises, wide):
    return sum(noise for link, noise in noises.items() if not link.layers <= set(wide))


def test_the_frontier_is_rarely_a_layer_from_the_best_set_of_all():
    excess = []
    for noises in map(chain_with_skips, range(30)):
        sets = frontier(noises)
        assert not sets[0] and len(sets[-1]) == 10
        for allowed in (left(noises, ()) / ratio for ratio in (2, 10, 100)):
            sizes = (
                k
                for k in range(11)
                if any(left(noises, w) <= allowed for w in itertools.combinations(range(10), k))
            )
            excess.append(next(len(wide) for wide in sets if left(noises, wide) <= allowed) - next(sizes))
    assert max(excess) <= 1 and sum(excess) <= 0.1 * len(excess)


def simulated(wide):
    return left(NOISES, wide)


def searched(real, most_runs=7, others=(), simulate=simulated):
    def run(wide):
        noise = real(wide)
        outputs = {} if noise is None else {"y": Accuracy(sqnr_of(noise), 1, 0)}
        return SimpleNamespace(wide=wide, outputs=outputs, passes=noise is not None and noise <= 1e-3)

    search = Search(
        NOISES,
        Goal(30, None),
        real(SETS[0]) * 1e3,
        lambda wide: [simulate(wide) * times * 1e3 for times in (1, *others)],
        run,
    )
    search.run(most_runs)
    return search


@pytest.mark.parametrize(("times", "floor"), [(1, 0), (0.3, 0), (3, 0), (1, 9e-4), (2, 5e-4)])
def test_the_least_set_is_found_though_the_toolchain_is_not_as_simulated(times, floor):
    def real(wide):
        return times * simulated(wide) + floor

    search = searched(real)
    assert search.best.wide == next(wide for wide in SETS if real(wide) <= 1e-3)
    assert search.is_finished


def test_sets_that_do_not_compile_are_passed_over():
    search = searched(lambda wide: None if 44 <= len(wide) < 54 else simulated(wide))
    assert 54 <= len(search.best.wide) <= 57


def test_a_layer_whose_error_cancels_anothers_is_narrowed_again():
    def real(wide):
        return simulated(wide | {38}) if 43 in wide else simulated(wide)

    assert searched(real, simulate=real).best.wide == SETS[44] - {38}


@pytest.mark.parametrize("layer", [50, 71, 93])
def test_a_layer_with_an_error_of_the_toolchains_own_is_found_by_halving(layer):
    search = searched(lambda wide: simulated(wide) + (0 if layer in wide else 0.01), most_runs=8)
    assert layer in search.best.wide and len(search.best.wide) <= layer + 2


def test_a_target_out_of_reach_ends_on_every_layer_with_no_set():
    search = searched(lambda wide: simulated(wide) + 2e-3)
    assert search.best is None and search.runs[-1].wide == SETS[-1]


def test_a_search_that_is_cut_short_says_so_and_still_has_a_set():
    search = searched(lambda wide: simulated(wide), most_runs=1)
    assert search.best.passes and not search.is_finished


def test_the_set_suits_the_other_samples_too():
    assert simulated(searched(simulated, others=[4]).best.wide) * 4 <= 1e-3
