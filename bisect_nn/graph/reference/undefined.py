"""Results that ONNX leaves open, so that a toolchain is not wrong to differ from the reference."""

import numpy as np
from onnx import NodeProto

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.reference.tensors import Reference, is_random


def is_undefined(node: NodeProto, reference: Reference) -> bool:
    return is_random(node) or _writes_twice(node, reference)


def _writes_twice(node: NodeProto, reference: Reference) -> bool:
    """Whether a scatter with no reduction puts different values in one place. Any of them may then win."""
    reduction = walk.attribute(node, "reduction")
    if node.op_type not in ("ScatterND", "ScatterElements", "Scatter") or (
        reduction and reduction.s != b"none"
    ):
        return False
    shape, values = reference.shape(node.input[0]), reference.values(node.input[1:])
    indices, updates = (values[name] for name in node.input[1:])
    if not (shape and isinstance(indices, Value) and isinstance(updates, Value) and updates.size):
        return False
    if node.op_type == "ScatterND":
        places = indices.array().reshape(-1, indices.shape[-1])
    else:
        grid = np.indices(indices.shape)
        grid[walk.int_attribute(node, "axis", 0)] = indices.array()
        places = grid.reshape(len(shape), -1).T
    _, first, group = np.unique(
        places % shape[: places.shape[1]], axis=0, return_index=True, return_inverse=True
    )
    rows = updates.array().reshape(len(places), -1)
    return bool((rows != rows[first[group.ravel()]]).any())
