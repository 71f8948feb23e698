import json
from dataclasses import astuple

import numpy as np
import pytest

from bisect_nn.failure.accuracy import LIMIT_DB, measure


@pytest.mark.parametrize(
    ("expected", "actual", "sqnr_db", "cosine", "max_abs"),
    [
        ([3, 4], [3, 4], LIMIT_DB, 1, 0),
        ([3, 4], [3.3, 4.4], 20, 1, 0.4),
        ([1, 0], [0, 1], -3.01, 0, 1),
        ([3, 4], [-3, -4], -6.02, -1, 8),
        ([0, 0], [0, 1], -LIMIT_DB, 0, 1),
        ([1, 2], [0, 0], 0, 0, 2),
        ([1, 2], [1.5, np.nan], -LIMIT_DB, 0, 0.5),
        ([np.nan, -np.inf, 10], [1, -np.inf, 11], 20, 1, 1),
        ([-np.inf, 10], [2, 11], -LIMIT_DB, 0, 1),
        ([1e300], [1.1e300], 20, 1, 1e299),
        ([], [], LIMIT_DB, 1, 0),
    ],
)
def test_each_measure_is_right_and_fits_in_json(expected, actual, sqnr_db, cosine, max_abs):
    found = astuple(measure(np.array(expected, float), np.array(actual, float)))
    assert json.loads(json.dumps(found, allow_nan=False)) == pytest.approx([sqnr_db, cosine, max_abs])


def test_integers_and_flags_do_not_wrap():
    assert measure(np.uint8([100]), np.uint8([90])).max_abs == 10
    assert measure(np.array([True, True]), np.array([True, False])).sqnr_db == 3.01
