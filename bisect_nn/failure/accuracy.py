"""How near a whole output is to the reference's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

LIMIT_DB = 200.0
"""JSON has no infinity, so equal outputs have this SQNR, and one with a stray NaN has its negative."""


@dataclass(frozen=True)
class Accuracy:
    sqnr_db: float
    """The reference's power over the error's, in decibels. Each 6 dB less is twice the error."""
    cosine: float
    max_abs: float
    """The largest error of a finite value."""


def measure(expected: Any, actual: Any) -> Accuracy:
    """The arrays have the same number of values. Those that the reference does not have finite are left out."""
    wide = np.result_type(expected.dtype, actual.dtype, np.float64)
    counts = np.isfinite(expected).ravel()
    want, got = expected.ravel()[counts].astype(wide), actual.ravel()[counts].astype(wide)
    finite = np.isfinite(got)
    with np.errstate(over="ignore"):
        largest = float(np.nan_to_num(np.abs(got[finite] - want[finite]).max(initial=0)))
    if not finite.all():
        return Accuracy(-LIMIT_DB, 0.0, largest)
    if not largest:
        return Accuracy(LIMIT_DB, 1.0, 0.0)
    # The squares of very large or very small values would leave the range of a float64.
    scale = max(np.abs(want).max(), np.abs(got).max())
    want, got = want / scale, got / scale
    signal, theirs, noise = (float(np.linalg.norm(values)) for values in (want, got, got - want))
    with np.errstate(divide="ignore"):
        sqnr = np.clip(20 * (np.log10(signal) - np.log10(noise)), -LIMIT_DB, LIMIT_DB)
    cosine = float(np.vdot(want, got).real) / (signal * theirs) if signal * theirs else 0.0
    return Accuracy(round(float(sqnr), 2), round(cosine, 6), largest)
