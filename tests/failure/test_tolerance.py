"""Stray values, whole-output limits, and the copy of the comparison that goes into bundles."""

import subprocess
import sys

import numpy as np
import pytest

from bisect_nn import InputError
from bisect_nn.failure import compare
from bisect_nn.toolchain.config import Config

WANT = np.random.RandomState(0).normal(size=4096).astype("f4")


def off(count, by):
    return np.where(np.arange(WANT.size) < count, WANT + np.float32(by), WANT)


def fails(got, precision="float16", want=WANT, **given):
    return bool(Config(**given).tolerance(precision).mismatches({"y": want}, {"y": got}))


@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_one_stray_value_in_thousands_passes_only_by_default_and_in_low_precision(precision):
    assert not fails(off(1, 2), precision)
    assert fails(off(1, 2), "float32")
    assert fails(off(1, 2), precision, rtol=0.2)
    assert fails(off(1, 2), precision, atol=0.02)


@pytest.mark.parametrize("got", [off(1, 100), off(40, 2), off(1, np.nan), off(1, np.inf)])
def test_a_huge_stray_or_many_still_fail(got):
    assert fails(got) and fails(got, "int8")


def test_even_noise_at_a_cosine_of_four_nines_passes_float16():
    got = WANT + np.random.RandomState(1).normal(scale=0.014, size=WANT.size).astype("f4")
    assert not fails(got)
    assert fails(got, rtol=0.03)


def test_a_limit_on_the_whole_output_takes_the_place_of_the_values():
    got = WANT * np.float32(1.1)
    assert Config(min_sqnr=0).compares and Config(min_cosine=0.9).compares
    assert not fails(got, "float32", min_sqnr=19.9)
    assert fails(got, "float32", min_sqnr=20.1)
    assert not fails(got, "float32", min_cosine=0.999999)
    assert fails(off(2048, 0.1), "int8", min_cosine=0.999)
    assert fails(got, min_sqnr=20.1, min_cosine=0.9)
    assert fails(got, min_sqnr=10, rtol=0.01)


@pytest.mark.parametrize("given", [{}, {"min_sqnr": 5}, {"min_cosine": 0.5}])
def test_a_label_or_an_infinity_is_never_a_stray(given):
    labels, with_infinity = np.arange(4096), off(1, np.inf)
    assert fails(labels + (labels == 7), want=labels, **given)
    assert fails(WANT, want=with_infinity, **given)
    assert not fails(with_infinity, want=with_infinity, **given)


@pytest.mark.parametrize(
    "given",
    [
        {"min_sqnr": float("nan")},
        {"min_sqnr": 1e9},
        {"min_cosine": 99},
        {"min_cosine": 0},
        {"precision": "fp16"},
    ],
)
def test_a_limit_that_makes_no_sense_is_refused_by_name(given):
    with pytest.raises(InputError, match="--" + next(iter(given)).replace("_", "-")):
        Config(**given)


@pytest.mark.parametrize(
    "given", [{}, {"rtol": 0.03}, {"min_sqnr": -3}, {"min_sqnr": 40}, {"min_cosine": 0.9999}]
)
def test_the_script_compares_as_nnbisect_does(given, tmp_path):
    np.savez(tmp_path / "want.npz", y=WANT)
    np.savez(tmp_path / "got.npz", off(1, 2))
    words = [
        sys.executable,
        compare.__file__,
        "want.npz",
        "got.npz",
        *Config(**given).tolerance("float16").flags(),
    ]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (fails(off(1, 2), **given), "")
