"""A choice among nearly equal values is no failure, and excuses nothing else."""

import numpy as np
import pytest

from bisect_nn.failure.events import OutputMismatch, Tie
from tests.support.precision_models import best_boxes

ARG_MAX = "g (float[2, 4] x) => (int64[2] y) { e = Exp(x) y = ArgMax <axis = 1, keepdims = 0> (e) }"
NMS = """g (float[1, 3, 4] boxes, float[1, 1, 3] scores) => (int64[N, 3] kept)
    <int64[1] most = {9}, float[1] overlap = {0.5}, float[1] least = {0.25}> {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)
    }"""


def swapped(first, second):
    order = np.arange(4)
    order[[first, second]] = second, first
    return lambda right: {name: right[name][:, order] for name in ("at", "best")}


@pytest.mark.parametrize("options", [{}, {"rtol": 0.01}, {"min_sqnr": 50}])
def test_two_scores_that_tie_may_swap_with_all_that_they_pick(judge, options):
    seen = judge(*best_boxes(), swapped(1, 2), **options)
    assert seen.last(OutputMismatch) is None
    assert "tie in TopK" in seen.last(Tie).message


def test_scores_that_are_apart_may_not(judge):
    assert judge(*best_boxes(), swapped(0, 1)).last(OutputMismatch).fault == "toolchain"


def test_a_tie_in_float16_is_none_in_float32(judge):
    model, inputs = best_boxes()
    inputs["logits"][0, 5] = 1.501
    assert judge(model, inputs, swapped(1, 2)).last(OutputMismatch) is None
    assert judge(model, inputs, swapped(1, 2), "float32").last(OutputMismatch).fault == "toolchain"


@pytest.mark.parametrize(
    "changed",
    [
        {"best": np.float32([[20, 60, 100, 0]])},
        {"best": np.float32([[20, 9000, 100, 130]])},
        {"best": np.float32([[20, np.nan, 100, 130]])},
        {"at": np.int64([[1, 0, 0, 12]])},
    ],
)
def test_a_tie_hides_neither_an_error_beside_it_nor_garbage_in_its_place(judge, changed):
    assert judge(*best_boxes(), changed).last(OutputMismatch).output in changed


@pytest.mark.parametrize(("labels", "fails"), [([2, 3], False), ([1, 3], True), ([2, 0], True)])
def test_a_label_may_be_any_of_the_equal_ones(judge, labels, fails):
    x = np.float32([[5, 0, 5, 0], [0, 1, 2, 3]])
    assert bool(judge(ARG_MAX, {"x": x}, {"y": np.int64(labels)}, "float32").last(OutputMismatch)) == fails


@pytest.mark.parametrize(("score", "fails"), [(0.25001, False), (0.3, True)])
def test_a_box_at_the_threshold_may_be_left_out(judge, score, fails):
    boxes = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]]])
    inputs = {"boxes": boxes, "scores": np.float32([[[0.9, 0.6, score]]])}
    assert bool(judge(NMS, inputs, lambda right: {"kept": right["kept"][:2]}).last(OutputMismatch)) == fails


def test_a_zero_is_on_one_side_of_a_threshold_in_any_precision(judge):
    model = "g (float[4] x) => (bool[4] y) <float zero = {0}> { r = Relu(x) y = Greater(r, zero) }"
    assert judge(model, {"x": np.float32([-1, -2, 1, 2])}, {"y": np.ones(4, bool)}).last(OutputMismatch)


def test_error_that_builds_up_before_a_choice_widens_the_tie_but_an_overflow_does_not(judge):
    text = """g (float[1, 512] x) => (int64[1] y) <float big = {%d}> {
        far = Add(x, big) near = Sub(far, big) y = ArgMax <axis = 1, keepdims = 0> (near)
    }"""
    x = np.linspace(0, 0.5, 512, dtype="f4")[None]
    x[0, :2] = 1, 0.993

    def mismatch(big, label):
        return judge(text % big, {"x": x}, {"y": np.int64([label])}).last(OutputMismatch)

    assert mismatch(0, 1) and not mismatch(16, 1)
    assert mismatch(100_000, 7)
