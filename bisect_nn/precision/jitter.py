"""Noise of the size by which two correct implementations of an op differ."""

from functools import partial

import numpy as np

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.constants import constant_stub
from bisect_nn.graph.ir.index import Index
from bisect_nn.precision.rewrite import Rewrite
from bisect_nn.precision.tensors import QUANTIZERS, float_type

# These sum in an order of their own, or approximate a function. All other ops have one right result.
_INEXACT = frozenset(
    "AveragePool BatchNormalization Conv ConvTranspose Cos CumSum Div Einsum Elu Erf Exp GRU Gelu Gemm "
    "GlobalAveragePool GroupNormalization HardSwish InstanceNormalization LRN LSTM LayerNormalization Log "
    "LogSoftmax MatMul Mish Pow RMSNormalization Reciprocal ReduceL2 ReduceMean ReduceSum ReduceSumSquare "
    "Sigmoid Sin Softmax Softplus Sqrt Tanh".split()
)
_FLOAT32_JITTER, _FLOAT16_JITTER = 2.0**-22, 2.0**-11
_STEPS = 255


def jitter_results(rewrite: Rewrite, model: Candidate, in_float16: bool) -> None:
    """Move the result of each inexact op by about its last digit."""
    index = model.index

    def moved(amplitude: float, tensor: str) -> str:
        # A whole number may be a count or a mask, which every toolchain gets exactly.
        has_fraction = rewrite.op("Sign", rewrite.op("Sub", tensor, rewrite.op("Floor", tensor)))
        error = rewrite.op("Mul", rewrite.op("Mul", tensor, has_fraction), rewrite.noise(tensor, amplitude))
        return rewrite.op("Where", rewrite.op("IsNaN", error), tensor, rewrite.op("Add", tensor, error))

    for name in (
        name for at in index.units if index.nodes[at].op_type in _INEXACT for name in index.writes[at]
    ):
        if name not in index.folded and (dtype := float_type(model, name)) is not None:
            amplitude = _FLOAT16_JITTER if in_float16 or dtype == np.float16 else _FLOAT32_JITTER
            rewrite.replace(name, partial(rewrite.in_float32, dtype=dtype, change=partial(moved, amplitude)))


def quantizers_in(index: Index) -> list[int]:
    """The nodes that quantize an activation."""
    nodes = ((at, index.nodes[at]) for at in index.units)
    return [at for at, node in nodes if node.op_type in QUANTIZERS and node.input[0] not in index.folded]


def dither_quantizers(rewrite: Rewrite, steps: float) -> None:
    """Move what each quantizer reads by up to this many of its steps.

    A value that is near the middle of two steps then goes either way, as it does from one toolchain to the next.
    """
    index = rewrite.index
    for node in (index.nodes[at] for at in quantizers_in(index)):
        tensor = rewrite.latest(node.input[0])
        if len(node.input) == 1:
            ends = (rewrite.op(op, tensor, keepdims=0) for op in ("ReduceMax", "ReduceMin"))
            step = rewrite.op("Div", rewrite.op("Sub", *ends), rewrite.constant(_STEPS))
        elif (scale := constant_stub(index, node.input[1])) and scale.size == 1 and scale.dtype == np.float32:
            step = node.input[1]
        else:
            continue
        node.input[0] = rewrite.op("Add", tensor, rewrite.op("Mul", step, rewrite.noise(tensor, steps)))
