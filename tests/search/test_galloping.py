import random

import pytest

from bisect_nn.search import minimise
from bisect_nn.search.ask import one_by_one


@pytest.mark.parametrize("seed", range(20))
def test_galloping_ends_where_no_single_item_can_go(seed):
    pick = random.Random(seed)
    needed = set(pick.sample(range(60), pick.randint(0, 6)))
    ask = one_by_one(lambda kept: needed <= set(kept))
    assert minimise(range(60), ask, chunk=pick.choice([1, 2, 30]), gallop=True) == sorted(needed)


def test_a_long_run_of_single_removals_takes_few_probes():
    asked = []

    def fails(kept):
        asked.append(kept)
        return 0 in kept

    assert minimise(range(200), one_by_one(fails), chunk=1, gallop=True) == [0]
    assert len(asked) < 40
