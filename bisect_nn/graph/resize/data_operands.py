"""New shapes for the weights and inputs that a node reads, to fit its other operands."""

import math

from onnx import NodeProto

from bisect_nn.graph.ir import walk
from bisect_nn.graph.resize.dimension_constraints import BROADCASTING, tied_axes
from bisect_nn.graph.resize.shapes import Shapes

_CONVOLUTIONS = {"Conv": (1, 2), "ConvTranspose": (1, 2), "ConvInteger": (1, 9), "QLinearConv": (3, 8)}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def fit_operands(shapes: Shapes, node: NodeProto) -> None:
    if node.op_type in _GATES:
        _fit_recurrence(shapes, node)
    elif node.op_type not in _CONVOLUTIONS or not _fit_convolution(shapes, node):
        _fit_tied(shapes, node)


def _fit_tied(shapes: Shapes, node: NodeProto) -> None:
    names = list(node.input)
    old = [shapes.old[n].shape if n in shapes.old and n not in shapes.structural else None for n in names]
    groups = tied_axes(node, old)
    for operand in sorted(range(len(names)), key=lambda operand: shapes.is_free(names[operand])):
        name = names[operand]
        if not shapes.is_free(name):
            continue
        fixed = [at for at, other in enumerate(names) if other in shapes.new and old[at] is not None]
        twin = next((at for at in fixed if old[at] == old[operand]), None)
        if twin is not None and node.op_type in BROADCASTING:
            shapes.new[name] = shapes.new[names[twin]]
            continue
        known = {
            axis: shapes.new[names[other]][other_axis - len(old[other] or ())]
            for group in groups
            for at, axis in group
            for other, other_axis in reversed(group)
            if at == operand
            and other in fixed
            and len(old[other] or ()) - other_axis <= len(shapes.new[names[other]])
        }
        shapes.settle(name, known)


def _fit_convolution(shapes: Shapes, node: NodeProto) -> bool:
    weight_at, bias_at = _CONVOLUTIONS[node.op_type]
    if len(node.input) <= weight_at or (old := shapes.old.get(weight := node.input[weight_at])) is None:
        return False
    data = shapes.settle(node.input[0], {})
    if len(old.shape) < 3 or (data and len(data) != len(old.shape)):
        return False
    transposed, groups = node.op_type == "ConvTranspose", walk.int_attribute(node, "group", 1)
    was = old.shape[0] if transposed else old.shape[1] * groups
    channels = data[1] if data else was
    depthwise = groups == was > 1
    new_groups = channels if depthwise else math.gcd(groups, channels)
    known = dict(enumerate(old.shape))
    if transposed:
        known.update({0: channels, 1: shapes.free_dim(weight, 1, old.shape[1])})
    elif depthwise:
        known.update({0: old.shape[0] // groups * channels})
    elif shapes.is_free(weight):
        filters = max(shapes.free_dim(weight, 0, old.shape[0]) // new_groups, 1) * new_groups
        known.update({0: filters, 1: channels // new_groups})
    new = shapes.settle(weight, known)
    filters = new[1] * new_groups if transposed else new[0]
    for operand, name in enumerate(node.input):
        if operand > weight_at and shapes.is_free(name) and (operand == bias_at or shapes.old[name].size > 1):
            shapes.new[name] = (filters,)
    if entry := walk.attribute(node, "group"):
        entry.i = new_groups
    if entry := walk.attribute(node, "kernel_shape"):
        entry.ints[:] = new[2:]
    return True


def _fit_recurrence(shapes: Shapes, node: NodeProto) -> None:
    entry, data = walk.attribute(node, "hidden_size"), shapes.settle(node.input[0], {})
    if entry is None or len(data) != 3 or not all(map(shapes.is_free, node.input[1:3])):
        return
    hidden = entry.i = shapes.free_dim(node.input[2], 2, entry.i)
    gates, ways = _GATES[node.op_type] * hidden, shapes.old[node.input[1]].shape[0]
    batch = data[0 if walk.int_attribute(node, "layout", 0) else 1]
    state = (batch, ways, hidden) if walk.int_attribute(node, "layout", 0) else (ways, batch, hidden)
    wanted = (ways, gates, data[2]), (ways, gates, hidden), (ways, 2 * gates), (batch,), state, state
    for name, shape in zip(node.input[1:], (*wanted, (ways, 3 * hidden)), strict=False):
        if shapes.is_free(name):
            shapes.new[name] = shape
