"""The ways in which a tensor is rounded, each as nodes that do it in float32."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from bisect_nn.graph.ir.values import Array
from bisect_nn.precision.formats import FLOAT16_MAX
from bisect_nn.precision.rewrite import CONTRIB, Rewrite


@dataclass(frozen=True)
class Float16:
    saturates: bool = True
    """Some hardware gives the largest float16 for a value past it, and some gives infinity."""

    def __call__(self, rewrite: Rewrite, tensor: str) -> str:
        if self.saturates:
            tensor = rewrite.clip(tensor, -FLOAT16_MAX, FLOAT16_MAX)
        return rewrite.op("Cast", rewrite.op("Cast", tensor, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)


@dataclass(frozen=True, eq=False)
class Grid:
    """Linear quantization: to whole steps of `scale`, within the range of the zero point's type."""

    scale: Array
    zero_point: Array
    axis: int = 1

    @classmethod
    def covering(cls, low: float, high: float) -> "Grid":
        """The unsigned 8-bit grid that a min-max calibration gives."""
        scale = max((high - low) / 255, float(np.finfo(np.float32).tiny))
        return cls(np.array(scale, np.float32), np.array(round(-low / scale), np.uint8))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grid)
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
        )

    def __call__(self, rewrite: Rewrite, tensor: str) -> str:
        grid = rewrite.constant(self.scale), rewrite.constant(self.zero_point, self.zero_point.dtype)
        steps = rewrite.op("QuantizeLinear", tensor, *grid, domain=CONTRIB, axis=self.axis)
        return rewrite.op("DequantizeLinear", steps, *grid, domain=CONTRIB, axis=self.axis)


Rounding = Float16 | Grid
