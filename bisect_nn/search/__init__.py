"""Searches over plain items. They know nothing of models or processes."""

from bisect_nn.search.ask import Ask, capped, first, one_by_one
from bisect_nn.search.boundary import least
from bisect_nn.search.cut_points import CutPoints
from bisect_nn.search.ddmin import minimise
from bisect_nn.search.group_testing import group_test
from bisect_nn.search.hypotheses import Hypothesis, Spread, Subset

__all__ = [
    "Ask",
    "CutPoints",
    "Hypothesis",
    "Spread",
    "Subset",
    "capped",
    "first",
    "group_test",
    "least",
    "minimise",
    "one_by_one",
]
