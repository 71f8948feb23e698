"""Activations in terms of ops that more toolchains have."""

import math

import numpy as np

from bisect_nn.repair.rewrites.builder import Operand, Rewrite, Rules, require

RULES = Rules()
_LIMITS, _SMALL_LIMIT = ((1, "min"), (2, "max")), 16


def _slope_and_offset(op: Rewrite) -> tuple[float, float]:
    return (
        (1 / 6, 0.5)
        if op.node.op_type == "HardSwish"
        else (op.setting("alpha", 0.2), op.setting("beta", 0.5))
    )


def _gated(op: Rewrite, x: str, gate: str) -> str:
    return op("Mul", x, gate) if op.node.op_type == "HardSwish" else gate


@RULES.add("HardSigmoid HardSwish", "as Mul, Add and Clip")
def hard_gate_as_clip(op: Rewrite, x: str) -> str:
    slope, offset = _slope_and_offset(op)
    return _gated(op, x, op.clip(op("Add", op("Mul", x, slope), offset), 0.0, 1.0))


@RULES.add("HardSigmoid HardSwish", "as Relu6")
def hard_gate_as_relu6(op: Rewrite, x: str) -> str:
    slope, offset = _slope_and_offset(op)
    scaled = x if math.isclose(6 * slope, 1, rel_tol=1e-6) else op("Mul", x, 6 * slope)
    return _gated(op, x, op("Mul", op.clip(op("Add", scaled, 6 * offset), 0.0, 6.0), 1 / 6))


@RULES.add("HardSigmoid HardSwish", "as two Relus")
def hard_gate_as_relus(op: Rewrite, x: str) -> str:
    slope, offset = _slope_and_offset(op)
    positive = op("Relu", op("Add", op("Mul", x, slope), offset))
    return _gated(op, x, op("Sub", 1.0, op("Relu", op("Sub", 1.0, positive))))


@RULES.add("Clip", "as Max and Min", "fiu")
def clip_as_max_min(op: Rewrite, x: str) -> str:
    for (slot, name), limit in zip(_LIMITS, ("Max", "Min"), strict=True):
        if op.operand(slot):
            x = op(limit, x, op.operand(slot))
        elif op.setting(name) is not None:
            x = op(limit, x, float(op.setting(name)))
    return x


@RULES.add("Clip", "as two Relus")
def clip_as_relus(op: Rewrite, x: str) -> str:
    """Values near 0 are rounded as coarsely as the limits are, so those must be small."""
    limits = [op.array(op.operand(at)) if op.operand(at) else op.setting(name) for at, name in _LIMITS]
    require(all(one is not None and abs(one) <= _SMALL_LIMIT for one in limits))
    low, high = (np.asarray(one).item() for one in limits)
    above = op("Relu", op("Add", x, -low) if low else x)
    below = op("Relu", op("Add", op("Mul", above, -1.0), high - low))
    return op("Add", op("Mul", below, -1.0), high)


@RULES.add("Softplus", "in simpler ops")
def softplus(op: Rewrite, x: str) -> str:
    """This form cannot overflow."""
    return op("Add", op("Relu", x), op("Log", op("Add", op("Exp", op("Neg", op("Abs", x))), 1.0)))


@RULES.add("Mish", "in simpler ops")
def mish(op: Rewrite, x: str) -> str:
    return op("Mul", x, op("Tanh", softplus(op, x)))


def _mish_gate(op: Rewrite, x: str) -> str:
    """tanh(softplus(x)) is (1 - s) / (1 + s), where s is the square of sigmoid(-x)."""
    rest = op("Sigmoid", op("Mul", x, -1.0))
    square = op("Mul", rest, rest)
    return op("Div", op("Sub", 1.0, square), op("Add", square, 1.0))


@RULES.add("Mish", "with Sigmoid")
def mish_with_sigmoid(op: Rewrite, x: str) -> str:
    return op("Mul", x, _mish_gate(op, x))


@RULES.add("Softplus", "and its Tanh with Sigmoid")
def softplus_tanh_with_sigmoid(op: Rewrite, x: str) -> str:
    op.with_reader("Tanh")
    return _mish_gate(op, x)


def _gelu(op: Rewrite, x: str, curve: str) -> str:
    return op("Mul", op("Mul", x, 0.5), op("Add", curve, 1.0))


def _tanh_curve(op: Rewrite, x: str) -> str:
    inner = op("Add", x, op("Mul", op("Mul", op("Mul", x, x), x), 0.044715))
    return op("Tanh", op("Mul", inner, math.sqrt(2 / math.pi)))


@RULES.add("Gelu", "in simpler ops")
def gelu(op: Rewrite, x: str) -> str:
    if op.setting("approximate", b"none") == b"tanh":
        return _gelu(op, x, _tanh_curve(op, x))
    return _gelu(op, x, op("Erf", op("Mul", x, math.sqrt(0.5))))


@RULES.add("Gelu", "in its form with Tanh", approximates=True)
def gelu_with_tanh(op: Rewrite, x: str) -> str:
    require(op.setting("approximate", b"none") != b"tanh")
    return _gelu(op, x, _tanh_curve(op, x))


@RULES.add("Erf", "with Tanh", approximates=True)
def erf_with_tanh(op: Rewrite, x: str) -> str:
    return _tanh_curve(op, op("Mul", x, math.sqrt(2)))


def _leaky(op: Rewrite, x: str, slope: Operand) -> str:
    positive = op("Relu", x)
    return op("Add", positive, op("Mul", op("Sub", x, positive), slope))


@RULES.add("LeakyRelu PRelu", "with Relu")
def leaky_with_relu(op: Rewrite, x: str) -> str:
    return _leaky(op, x, op.operand(1) or op.setting("alpha", 0.01))


@RULES.add("Elu", "in simpler ops")
def elu(op: Rewrite, x: str) -> str:
    positive = op("Relu", x)
    curve = op("Sub", op("Exp", op("Sub", x, positive)), 1.0)
    return op("Add", positive, op("Mul", curve, op.setting("alpha", 1.0)))


@RULES.add("Softsign", "in simpler ops")
def softsign(op: Rewrite, x: str) -> str:
    return op("Div", x, op("Add", op("Abs", x), 1.0))


@RULES.add("Tanh", "with Sigmoid")
def tanh_with_sigmoid(op: Rewrite, x: str) -> str:
    return op("Sub", op("Mul", op("Sigmoid", op("Mul", x, 2.0)), 2.0), 1.0)


@RULES.add("Sigmoid", "with Tanh")
def sigmoid_with_tanh(op: Rewrite, x: str) -> str:
    return op("Add", op("Mul", op("Tanh", op("Mul", x, 0.5)), 0.5), 0.5)
