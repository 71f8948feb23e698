"""Synthetic values with the signs and the order of magnitude of the real ones, and nothing else of them.

A scale stays small and positive, a zero point of 0 stays 0 and an index stays within its table, so that the
model computes in the range in which it failed.
"""

import math
from dataclasses import dataclass

import numpy as np

from bisect_nn.graph.ir.synthetic import Fill, synthetic
from bisect_nn.graph.ir.values import Array, Value

_LOOKED_AT = 1 << 16
_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True)
class Range:
    positive: bool
    negative: bool
    zero: bool
    magnitude: float
    """The power of ten at or below most of the larger values."""

    @classmethod
    def of(cls, arrays: list[Array]) -> "Range | None":
        """None for strings and complex numbers."""
        if not arrays or arrays[0].dtype.kind in "Oc":
            return None
        some = (array.reshape(-1)[:: array.size // _LOOKED_AT + 1] for array in arrays)
        real = np.concatenate([array.astype(np.float64) for array in some])
        sizes = np.abs(real[np.isfinite(real) & (real != 0)])
        typical = float(np.quantile(sizes, 0.9, method="lower")) if sizes.size else 1.0
        magnitude = 10.0 ** math.floor(math.log10(typical))
        return cls(bool((real > 0).any()), bool((real < 0).any()), bool((real == 0).any()), magnitude)

    def fill(self, like: Value, fill: Fill, seed: int) -> Value:
        """As near to `fill` as the range allows."""
        if self.zero and (fill is Fill.ZEROS or not (self.positive or self.negative)):
            return synthetic(like.dtype, like.shape, Fill.ZEROS)
        if fill is Fill.ZEROS:
            fill = Fill.ONES
        elif fill is Fill.NEGATIVE or not (fill is Fill.DISTINCT or (self.positive and self.negative)):
            fill = fill if fill is Fill.ONES else Fill.NEGATIVE if self.negative else Fill.POSITIVE
        pattern = synthetic(_FLOAT, like.shape, fill, seed).array()
        sign = -1 if fill in (Fill.ONES, Fill.DISTINCT) and self.negative and not self.positive else 1
        # Scaling in float32 saves memory on large weights.
        scaled = pattern * (np.float64 if like.dtype.itemsize > 4 else np.float32)(sign * self.magnitude)
        if like.dtype.kind in "iub" or "int" in like.dtype.name:
            scaled = np.copysign(np.ceil(np.abs(scaled)), scaled)
        return Value.of(np.asarray(scaled).astype(like.dtype))
