"""Synthetic values. They depend only on a type, a shape and a seed, so they give nothing away."""

import math
from enum import Enum
from typing import Any

import numpy as np

from bisect_nn.graph.ir.values import Array, Shape, Value

# Values repeat, so that a large tensor is quick to make and compresses well. The period is prime, so it does
# not line up with any axis.
_PERIOD = 1021


class Fill(Enum):
    ONES = "ones"
    POSITIVE = "positive pattern"
    SIGNED = "signed pattern"
    NEGATIVE = "negative pattern"
    ZEROS = "zeros"
    DISTINCT = "distinct values"


def synthetic(dtype: np.dtype[Any], shape: Shape, fill: Fill, seed: int = 0) -> Value:
    """Make a synthetic tensor.

    Wide integers are often ids, sizes or divisors, so only narrow ones, which are quantized data, vary.
    """
    if dtype.kind == "O":
        return Value.of(np.full(shape, "" if fill is Fill.ZEROS else "a", object))
    whole = dtype.kind in "iub" or "int" in dtype.name
    if fill in (Fill.ONES, Fill.ZEROS) or (whole and (dtype.itemsize > 2 or dtype.kind == "b")):
        return Value.of(np.full(shape, fill is not Fill.ZEROS).astype(dtype))
    if fill is Fill.DISTINCT and not whole:
        steps = np.random.RandomState(seed).permutation(math.prod(shape)) + 1
        return Value.of((steps / max(steps.size, 1)).astype(dtype).reshape(shape))
    # The legacy generator gives the same stream in every numpy release.
    pattern: Array = np.random.RandomState(seed).randint(1, 8 if whole else 65, _PERIOD).astype(np.float32)
    if not whole:
        # A tensor of a few elements is usually a rate or a scale, which should be near 1.
        pattern = 0.5 + pattern / 128 if np.prod(shape) <= 4 else pattern / 64
    if fill is Fill.SIGNED and not dtype.name.startswith("u"):
        pattern *= np.resize(np.array([1, -1, -1, 1, -1, 1, 1], np.float32), _PERIOD)
    if fill is Fill.NEGATIVE and not dtype.name.startswith("u"):
        pattern = -pattern
    return Value.of(np.resize(pattern.astype(dtype), shape))
