"""Keep the op, and cast its operands to another type that its schema allows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, defs, helper

from bisect_nn.graph.ir.operands import is_structural
from bisect_nn.graph.ir.schemas import schema_of
from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rule, Rules, require

_IN_INT32, _IN_FLOAT32 = "its integers must fit in 32 bits", "its integers must stay within 2^24 of 0"
_CHANGES = [
    ("bool", "int32", ""),
    ("bool", "float32", ""),
    ("int64", "int32", _IN_INT32),
    ("int64", "float32", _IN_FLOAT32),
    ("int32", "float32", _IN_FLOAT32),
    ("float16", "float32", ""),
    ("float64", "float32", ""),
]
# What these compute follows from the type.
_TYPED = ("Mod", "BitShift", "BitCast", "CastLike", "QuantizeLinear", "DequantizeLinear", "ReduceMean", "Pow")


def _parameter(formals: Sequence[defs.OpSchema.FormalParameter], at: int) -> str:
    return str(formals[min(at, len(formals) - 1)].type_str)


def _converted(op: Rewrite, name: str, dtype: np.dtype[Any]) -> str:
    if not op.is_constant(name):
        return op.cast(name, dtype)
    array = op.array(name)
    require(array.dtype.kind == "f" or np.array_equal(array.astype(dtype), array))
    return op.constant(array, dtype)


def _retyped(old: np.dtype[Any], new: np.dtype[Any], op: Rewrite, _x: str) -> list[str]:
    node, schema = op.node, schema_of(op.patch.model.proto, op.node)
    require(
        schema and (node.op_type not in _TYPED or (old.kind == new.kind and "Quantize" not in node.op_type))
    )
    assert schema is not None
    # A Cast to the new type would come back as it is.
    require(node.op_type != "Cast" or op.type_of(node.output[0]) != new)
    spelled = f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(new)).lower()})"
    free = {one.type_param_str for one in schema.type_constraints if spelled in one.allowed_type_strs}
    changed = free & {
        _parameter(schema.inputs, at)
        for at, name in enumerate(node.input)
        if name and op.type_of(name) == old and not is_structural(node, at)
    }
    require(changed)
    operands = (
        _converted(op, name, new) if name and _parameter(schema.inputs, at) in changed else name
        for at, name in enumerate(node.input)
    )
    return [
        op.cast(name, old) if name and _parameter(schema.outputs, at) in changed else name
        for at, name in enumerate(op.again(*operands))
    ]


RULES = Rules(
    Rule(
        f"{old}_as_{new}",
        (),
        f"in {new} in place of {old}",
        partial(_retyped, np.dtype(old), np.dtype(new)),
        ANY,
        narrows,
        approximates=old == "float64",
    )
    for old, new, narrows in _CHANGES
)
