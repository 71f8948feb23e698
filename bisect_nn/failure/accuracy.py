"""How near a whole output is to the reference's, and whose fault it is if that is not near enough."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

from bisect_nn.failure.compare import LIMIT_DB, Tolerance, nearness


class Fault(str, Enum):
    """The cause of wrong numbers. The values are stored and printed by --json, so they never change."""

    NONE = "none"
    PRECISION = "precision"
    """The CPU is about as far off at the same precision."""
    TOOLCHAIN = "toolchain"
    UNKNOWN = "unknown"
    """What the precision alone would give could not be computed."""


@dataclass(frozen=True)
class Accuracy:
    sqnr_db: float
    """The reference's power over the error's, in decibels. Each 6 dB less is twice the error."""
    cosine: float
    max_abs: float
    """The largest error of a finite value."""

    def __str__(self) -> str:
        return f"SQNR {self.sqnr_db:.1f} dB, cosine {self.cosine:.6f}, largest error {self.max_abs:.3g}"


def measure(expected: Any, actual: Any) -> Accuracy:
    return Accuracy(*nearness(expected, actual))


def noise_of(sqnr_db: float) -> float:
    """The error's power as a share of the signal's. Independent errors add up in this measure."""
    return float(10 ** (-sqnr_db / 10))


def sqnr_of(noise: float) -> float:
    return min(-10 * math.log10(noise), LIMIT_DB) if noise > 0 else LIMIT_DB


def cause_text(fault: Fault, why: str) -> str:
    subject = {Fault.PRECISION: "the precision, and no bug", Fault.TOOLCHAIN: "the toolchain"}.get(
        fault, fault.value
    )
    return f"{subject}: {why}" if why else subject


def tolerance_text(tolerance: Tolerance) -> str:
    parts = [] if tolerance.whole_outputs_only else [f"rtol {tolerance.rtol:g}, atol {tolerance.atol:g}"]
    parts += ["but for a few stray values"] * tolerance.allow_strays
    parts += [] if tolerance.min_sqnr is None else [f"an SQNR of {tolerance.min_sqnr:g} dB"]
    parts += [] if tolerance.min_cosine is None else [f"a cosine of {tolerance.min_cosine}"]
    return ", ".join(parts)
