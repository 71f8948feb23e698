"""Compare a toolchain's outputs with the reference's.

    python compare.py EXPECTED.npz ACTUAL.npz RTOL ATOL [--allow-strays] [--whole-outputs-only]
                      [--min-sqnr DB] [--min-cosine X] [--rounded OUTPUT]...

Further results of the same run, such as ACTUAL-2.npz, are compared too.
A copy of this file goes into bundles, so it needs only numpy and runs on Python 3.6.
"""

import argparse
import glob
import sys
from typing import Any, Collection, Iterable, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

LIMIT_DB = 200.0
"""JSON has no infinity, so equal outputs have this SQNR, and one with a stray NaN has its negative."""
# A lost infinity has no size. It counts as slight, so that a saturated value never passes for a large error.
_LOST_INFINITY = 2.0
# Up to this share of an output's values may be off, as long as the whole output keeps this SQNR.
_STRAYS = ((0.001, 15.0), (0.05, 30.0))


class Mismatch(NamedTuple):
    kind: str
    severity: float  # This is the worst error, in units of the tolerance.
    message: str
    output: str = ""
    share: float = 0.0  # This is the share of that output's values that are off.

    @property
    def rank(self) -> Tuple[int, float]:
        """A wrong shape is worse than a NaN, and a NaN is worse than any finite error."""
        return ["wrong numbers", "NaN", "wrong shape"].index(self.kind), self.severity


class Tolerance(NamedTuple):
    """What an output must meet. Classes, indices and booleans must be equal under any tolerance."""

    rtol: float
    atol: float
    allow_strays: bool = False
    whole_outputs_only: bool = False  # Then `rtol` and `atol` only say which values count as off.
    min_sqnr: Optional[float] = None
    min_cosine: Optional[float] = None

    def mismatches(
        self, expected: Mapping[str, Any], actual: Mapping[str, Any], rounded: Collection[str] = ()
    ) -> List[Mismatch]:
        """One for each output that is off. `rounded` names the integer outputs that stand for real numbers."""
        found = (self._mismatch(name, expected[name], actual.get(name), name in rounded) for name in expected)
        return list(filter(None, found))

    def excess(self, expected: Any, actual: Any, rounded: bool = False) -> Any:
        """Each value's error in units of `rtol` and `atol`, as a flat array."""
        # A float64 cannot tell large 64-bit integers apart.
        widest = np.longdouble if expected.dtype.kind in "biu" else np.float64
        wide = np.result_type(expected.dtype, actual.dtype, widest)
        want, got = expected.astype(wide).ravel(), actual.astype(wide).ravel()
        # Where the reference has a NaN the result is undefined, so any value will do.
        excess, finite = np.where(np.isinf(want) & (got != want), _LOST_INFINITY, 0.0), np.isfinite(want)
        if finite.any():
            allowed = self._allowed(expected.dtype, want[finite], rounded)
            excess[finite] = np.abs(got[finite] - want[finite]) / allowed
        return excess

    def flags(self) -> List[str]:
        """The arguments that make this script compare in the same way."""
        words = [str(self.rtol), str(self.atol)]
        for name in self._fields[2:]:
            flag, value = "--" + name.replace("_", "-"), getattr(self, name)
            if value is not None and value is not False:
                words.append(flag if value is True else "{}={}".format(flag, value))
        return words

    def _allowed(self, dtype: Any, want: Any, rounded: bool) -> Any:
        if is_exact(dtype, rounded):
            # A class or an index is right or wrong, however large it is. Narrow types may hold quantized values.
            return max(self.atol, 1.0 if dtype.kind != "b" and dtype.itemsize <= 2 else 0.5)
        # Rounding errors scale with the tensor's values, not with each element's, so the tolerance does too.
        allowed = self.atol + self.rtol * (np.abs(want) + np.sqrt(np.mean(np.abs(want) ** 2)))
        return np.maximum(allowed, 1.0 if rounded else 1e-30)

    def _mismatch(self, name: str, expected: Any, actual: Any, rounded: bool) -> Optional[Mismatch]:
        if actual is None:
            return Mismatch("wrong shape", 1.0, "output {} is missing".format(name), name, 1.0)
        if not has_shape_of(expected, actual):
            message = "output {} has shape {}, not {}".format(name, list(actual.shape), list(expected.shape))
            return Mismatch("wrong shape", 1.0, message, name, 1.0)
        want, got = expected.ravel(), actual.ravel()
        count = int((np.isfinite(want) & ~np.isfinite(got)).sum())
        if count:
            message = "output {} has {} NaN or infinite values of {}".format(name, count, want.size)
            return Mismatch("NaN", 1.0, message, name, count / want.size)
        excess = self.excess(want, got, rounded)
        share = float((excess > 1).mean()) if want.size else 0.0
        if is_exact(want.dtype, rounded) or (np.isinf(want) & (got != want)).any():
            return _worst_value(name, want, got, excess) if share else None
        if share and not (self.whole_outputs_only or self._are_strays(share, want, got)):
            return _worst_value(name, want, got, excess)
        return self._whole_output(name, want, got, share)

    def _are_strays(self, share: float, want: Any, got: Any) -> bool:
        return self.allow_strays and any(
            share <= most and nearness(want, got)[0] >= least for most, least in _STRAYS
        )

    def _whole_output(self, name: str, want: Any, got: Any, share: float) -> Optional[Mismatch]:
        if self.min_sqnr is None and self.min_cosine is None:
            return None
        sqnr, cosine, _ = nearness(want, got)
        if self.min_sqnr is not None and sqnr < self.min_sqnr:
            message = "output {} has an SQNR of {:g} dB, under {:g} dB".format(name, sqnr, self.min_sqnr)
            return Mismatch("wrong numbers", 10 ** ((self.min_sqnr - sqnr) / 20), message, name, share)
        if self.min_cosine is not None and cosine < self.min_cosine:
            message = "output {} has a cosine of {}, under {}".format(name, cosine, self.min_cosine)
            severity = ((1 - cosine) / max(1 - self.min_cosine, 1e-9)) ** 0.5
            return Mismatch("wrong numbers", severity, message, name, share)
        return None


def compare(
    expected: Mapping[str, Any],
    actual: Mapping[str, Any],
    rtol: float,
    atol: float,
    rounded: Collection[str] = (),
) -> Optional[Mismatch]:
    """The worst difference, value by value."""
    return worst_of(Tolerance(rtol, atol).mismatches(expected, actual, rounded))


def worst_of(found: Iterable[Optional[Mismatch]]) -> Optional[Mismatch]:
    return max(filter(None, found), key=lambda mismatch: mismatch.rank, default=None)


def is_exact(dtype: Any, rounded: bool) -> bool:
    """Whether an output holds classes, indices or booleans."""
    return dtype.kind in "biu" and not rounded


def has_shape_of(expected: Any, actual: Any) -> bool:
    # Many runtimes have no scalars, and return one element instead.
    return bool(expected.shape == actual.shape or (expected.ndim == 0 and actual.size == 1))


def nearness(expected: Any, actual: Any) -> Tuple[float, float, float]:
    """The SQNR in decibels, the cosine, and the largest error of a finite value.

    The arrays have the same number of values. Those where the reference has a NaN are left out.
    """
    wide = np.result_type(expected.dtype, actual.dtype, np.float64)
    want, got = expected.ravel().astype(wide), actual.ravel().astype(wide)
    finite = np.isfinite(want) & np.isfinite(got)
    is_lost = not (finite | np.isnan(want) | (want == got)).all()
    want, got = want[finite], got[finite]
    with np.errstate(over="ignore"):
        largest = float(np.nan_to_num(np.abs(got - want).max() if want.size else 0))
    if is_lost:
        return -LIMIT_DB, 0.0, largest
    if not largest:
        return LIMIT_DB, 1.0, 0.0
    # The squares of very large or very small values would leave the range of a float64.
    scale = max(np.abs(want).max(), np.abs(got).max())
    want, got = want / scale, got / scale
    signal, theirs, noise = (float(np.linalg.norm(values)) for values in (want, got, got - want))
    with np.errstate(divide="ignore"):
        sqnr = np.clip(20 * (np.log10(signal) - np.log10(noise)), -LIMIT_DB, LIMIT_DB)
    cosine = float(np.vdot(want, got).real) / (signal * theirs) if signal * theirs else 0.0
    return round(float(sqnr), 2), round(cosine, 9), largest


def result_files(first: str) -> List[str]:
    """The file of a run's outputs, and those of its later inferences."""
    return [first, *sorted(glob.glob(glob.escape(first[: -len(".npz")]) + "-[0-9]*.npz"))]


def _worst_value(name: str, want: Any, got: Any, excess: Any) -> Mismatch:
    worst, count = int(np.argmax(excess)), int((excess > 1).sum())
    shown = [
        str(int(value))
        if want.dtype.kind in "biu" and value.imag == 0 and value.real % 1 == 0
        else "{:.6g}".format(value)
        for value in (got[worst].item(), want[worst].item())
    ]
    message = "output {} has {} where the reference has {} ({} of {} values are off)".format(
        name, shown[0], shown[1], count, want.size
    )
    return Mismatch("wrong numbers", float(excess[worst]), message, name, count / want.size)


def _read(path: str, names: Collection[str]) -> Mapping[str, Any]:
    actual = dict(np.load(path, allow_pickle=False))
    if len(names) == len(actual) and "arr_0" in actual:  # numpy.savez was given no names.
        return {name: actual.get("arr_{}".format(at)) for at, name in enumerate(names)}
    return actual


def main() -> int:
    parser = argparse.ArgumentParser(description="Exit with 1 if the outputs differ.")
    parser.add_argument("expected")
    parser.add_argument("actual")
    for name in ("rtol", "atol", "--min-sqnr", "--min-cosine"):
        parser.add_argument(name, type=float)
    for name in ("--allow-strays", "--whole-outputs-only"):
        parser.add_argument(name, action="store_true")
    parser.add_argument("--rounded", action="append", default=[])
    given = parser.parse_args()
    tolerance = Tolerance(*(getattr(given, name) for name in Tolerance._fields))
    expected = dict(np.load(given.expected, allow_pickle=False))
    results = (_read(path, expected) for path in result_files(given.actual))
    mismatch = worst_of(
        one for actual in results for one in tolerance.mismatches(expected, actual, given.rounded)
    )
    print("{}: {}".format(mismatch.kind, mismatch.message) if mismatch else "the outputs agree")
    return 1 if mismatch else 0


if __name__ == "__main__":
    sys.exit(main())
