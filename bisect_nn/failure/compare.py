"""Compare a toolchain's outputs with the reference's.

    python compare.py EXPECTED.npz ACTUAL.npz RTOL ATOL [ROUNDED_OUTPUT...]

Further results of the same run, such as ACTUAL-2.npz, are compared too.
A copy of this file goes into bundles, so it needs only numpy and runs on Python 3.6.
"""

import glob
import sys
from typing import Any, Collection, Iterable, List, Mapping, NamedTuple, Optional

import numpy as np

# A lost infinity has no size. It counts as slight, so that a saturated value never passes for a large error.
_LOST_INFINITY = 2.0


class Mismatch(NamedTuple):
    kind: str
    severity: float  # This is the worst error, in units of the tolerance.
    message: str
    output: str = ""
    share: float = 0.0  # This is the share of that output's values that are off.


def compare(
    expected: Mapping[str, Any],
    actual: Mapping[str, Any],
    rtol: float,
    atol: float,
    rounded: Collection[str] = (),
) -> Optional[Mismatch]:
    """The worst difference. `rounded` names the integer outputs that stand for real numbers."""
    return worst_of(
        _compare_one(name, expected[name], actual.get(name), rtol, atol, name in rounded) for name in expected
    )


def worst_of(found: Iterable[Optional[Mismatch]]) -> Optional[Mismatch]:
    """A wrong shape is worse than a NaN, and a NaN is worse than any finite error."""
    order = ["wrong numbers", "NaN", "wrong shape"]
    return max(filter(None, found), key=lambda m: (order.index(m.kind), m.severity), default=None)


def result_files(first: str) -> List[str]:
    """The file of a run's outputs, and those of its later inferences."""
    return [first, *sorted(glob.glob(glob.escape(first[: -len(".npz")]) + "-[0-9]*.npz"))]


def _compare_one(
    name: str, expected: Any, actual: Any, rtol: float, atol: float, rounded: bool
) -> Optional[Mismatch]:
    if actual is None:
        return Mismatch("wrong shape", 1.0, "output {} is missing".format(name), name, 1.0)
    # Many runtimes have no scalars, and return one element instead.
    if expected.shape != actual.shape and not (expected.ndim == 0 and actual.size == 1):
        message = "output {} has shape {}, not {}".format(name, list(actual.shape), list(expected.shape))
        return Mismatch("wrong shape", 1.0, message, name, 1.0)
    whole = expected.dtype.kind in "biu"
    # A float64 cannot tell large 64-bit integers apart.
    wide = np.result_type(expected.dtype, actual.dtype, np.longdouble if whole else np.float64)
    want, got = expected.astype(wide).ravel(), actual.astype(wide).ravel()
    finite = np.isfinite(want)
    count = int((finite & ~np.isfinite(got)).sum())
    if count:
        message = "output {} has {} NaN or infinite values of {}".format(name, count, want.size)
        return Mismatch("NaN", 1.0, message, name, count / want.size)
    # Where the reference has a NaN the result is undefined, so any value will do.
    excess = np.where(np.isinf(want) & (got != want), _LOST_INFINITY, 0.0)
    if finite.any():
        allowed = _allowed(expected.dtype, want[finite], rtol, atol, rounded)
        excess[finite] = np.abs(got[finite] - want[finite]) / allowed
    count = int((excess > 1).sum())
    if not count:
        return None
    worst = int(np.argmax(excess))
    shown = [
        str(int(value)) if whole and value.imag == 0 and value.real % 1 == 0 else "{:.6g}".format(value)
        for value in (got[worst], want[worst])
    ]
    message = "output {} has {} where the reference has {} ({} of {} values are off)".format(
        name, shown[0], shown[1], count, want.size
    )
    return Mismatch("wrong numbers", float(excess[worst]), message, name, count / want.size)


def _allowed(dtype: Any, want: Any, rtol: float, atol: float, rounded: bool) -> Any:
    if dtype.kind in "biu" and not rounded:
        # A class or an index is right or wrong, however large it is. Narrow types may hold quantized values.
        return max(atol, 1.0 if dtype.kind != "b" and dtype.itemsize <= 2 else 0.5)
    # Rounding errors scale with the tensor's values, not with each element's, so the tolerance does too.
    allowed = atol + rtol * (np.abs(want) + np.sqrt(np.mean(np.abs(want) ** 2)))
    return np.maximum(allowed, 1.0 if rounded else 1e-30)


def _compare_file(expected: Mapping[str, Any], path: str) -> Optional[Mismatch]:
    actual = dict(np.load(path, allow_pickle=False))
    if len(expected) == len(actual) and "arr_0" in actual:  # numpy.savez was given no names.
        actual = {name: actual.get("arr_{}".format(at)) for at, name in enumerate(expected)}
    return compare(expected, actual, float(sys.argv[3]), float(sys.argv[4]), sys.argv[5:])


if __name__ == "__main__":
    reference = dict(np.load(sys.argv[1], allow_pickle=False))
    mismatch = worst_of(_compare_file(reference, path) for path in result_files(sys.argv[2]))
    print("{}: {}".format(mismatch.kind, mismatch.message) if mismatch else "the outputs agree")
    sys.exit(1 if mismatch else 0)
