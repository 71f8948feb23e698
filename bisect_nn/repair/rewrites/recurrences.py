"""LSTM and GRU, unrolled over a sequence of fixed length."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bisect_nn.graph.ir.values import Array
from bisect_nn.repair.rewrites.builder import Rewrite, Rules, require

RULES = Rules()
_LONGEST = 256
_BIAS, _LENGTHS, _STATES, _PEEPHOLES = 3, 4, 5, 7
Gate = Callable[[int, str], str]
"""Gives one gate's product with an input or a state, plus its bias."""


@RULES.add("LSTM GRU", "as a MatMul for each gate and time step")
def unrolled(op: Rewrite, x: str) -> list[str]:
    length, batch, _ = op.shape(x)
    is_lstm, direction = op.node.op_type == "LSTM", op.setting("direction", b"forward")
    unusual, usual = ("clip", "input_forget", "layout"), [b"Sigmoid", b"Tanh", b"Tanh"][: 2 + is_lstm]
    require(op.setting("activations") in (None, usual, 2 * usual))
    require(length <= _LONGEST and not any(map(op.setting, unusual)) and not op.operand(_PEEPHOLES))
    require(not op.operand(_LENGTHS) or (op.array(op.operand(_LENGTHS)) == length).all())
    weights, recurrent = op.array(op.operand(1)), op.array(op.operand(2))
    (count, rows, size), cell = recurrent.shape, _lstm_cell if is_lstm else _gru_cell
    biases = op.array(op.operand(_BIAS)) if op.operand(_BIAS) else np.zeros((count, 2 * rows))
    steps = [op.reshape(op.slice(x, at, at + 1, 0), [batch, -1]) for at in range(length)]
    sequences, lasts = [], []
    for way in range(count):
        of_input = _gates(op, weights[way], biases[way, :rows], size)
        of_state = _gates(op, recurrent[way], biases[way, rows:], size)
        state = [
            op.reshape(op.slice(given, way, way + 1, 0), [batch, size])
            if given
            else op.constant(np.zeros((batch, size)))
            for given in map(op.operand, range(_STATES, _STATES + 1 + is_lstm))
        ]
        order, hidden = -1 if way or direction == b"reverse" else 1, []
        for step in steps[::order]:
            state = cell(op, partial(of_input, operand=step), of_state, state)
            hidden.append(state[0])
        sequences.append(hidden[::order])
        lasts.append(state)
    # Stacking along the batch axis puts the values in the order of each output.
    stacks = [[one for both in zip(*sequences, strict=True) for one in both], *zip(*lasts, strict=True)]
    return [
        op.reshape(op.concat(stack, 0), op.shape(name)) if name else ""
        for name, stack in zip(op.node.output, stacks, strict=False)
    ]


def _gates(op: Rewrite, weights: Array, bias: Array, size: int) -> Callable[..., str]:
    stored = [
        (op.constant(weights[at : at + size].T), op.constant(bias[at : at + size]))
        for at in range(0, len(weights), size)
    ]
    return lambda gate, operand: op("Add", op("MatMul", operand, stored[gate][0]), stored[gate][1])


def _lstm_cell(
    op: Rewrite, of_input: Callable[[int], str], of_state: Gate, state: Sequence[str]
) -> list[str]:
    hidden, memory = state
    sums = [op("Add", of_input(gate), of_state(gate, hidden)) for gate in range(4)]
    admit, emit, keep = (op("Sigmoid", one) for one in sums[:3])
    memory = op("Add", op("Mul", keep, memory), op("Mul", admit, op("Tanh", sums[3])))
    return [op("Mul", emit, op("Tanh", memory)), memory]


def _gru_cell(op: Rewrite, of_input: Callable[[int], str], of_state: Gate, state: Sequence[str]) -> list[str]:
    [hidden] = state
    keep, reset = (op("Sigmoid", op("Add", of_input(gate), of_state(gate, hidden))) for gate in range(2))
    if op.setting("linear_before_reset"):
        recalled = op("Mul", reset, of_state(2, hidden))
    else:
        recalled = of_state(2, op("Mul", reset, hidden))
    new = op("Tanh", op("Add", of_input(2), recalled))
    return [op("Add", new, op("Mul", keep, op("Sub", hidden, new)))]
