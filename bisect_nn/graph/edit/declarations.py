"""Carry an edit's change of types and shapes into the model's declarations, and change nothing else in them.

A declaration can be the trigger. So a stale size stays stale, and a symbol, a -1 or a missing shape stays so.
"""

from collections.abc import Callable, Iterable

from onnx import TypeProto, ValueInfoProto

from bisect_nn.graph.ir.types import dims_of, dtype_of, kind_of, type_of
from bisect_nn.graph.ir.values import Datum, Value

Describe = Callable[[str], Datum]


def follow(
    values: Iterable[ValueInfoProto],
    before: Describe,
    after: Describe,
    anew: Callable[[str], TypeProto | None],
) -> None:
    """Update what was true `before` an edit and is not `after` it. `anew` types a tensor of another rank.

    Where a symbol would come to stand for two sizes, the first of `values` keeps it.
    """
    symbols: dict[tuple[str, int], int] = {}
    for value in values:
        old, new, dims = before(value.name), after(value.name), dims_of(value.type)
        if kind_of(value.type) != "tensor" or not isinstance(old, Value) or not isinstance(new, Value):
            continue
        tensor = value.type.tensor_type
        if dtype_of(value.type) == old.dtype != new.dtype:
            tensor.elem_type = type_of(new).tensor_type.elem_type
        if dims is None or len(dims) != len(old.shape):
            continue
        if len(new.shape) != len(old.shape):
            tensor.shape.CopyFrom((anew(value.name) or type_of(new)).tensor_type.shape)
            continue
        for dim, stated, was, now in zip(tensor.shape.dim, dims, old.shape, new.shape, strict=True):
            if stated == was:
                dim.dim_value = now
            elif isinstance(stated, str) and symbols.setdefault((stated, was), now) != now:
                dim.ClearField("dim_param")


def loosen(declared: TypeProto, least: int = 0) -> None:
    """Put symbols in place of an input's sizes of `least` or more. More toolchains take those than blanks."""
    for dim in declared.tensor_type.shape.dim:
        if dim.HasField("dim_value") and dim.dim_value >= least:
            dim.dim_param = f"size_{dim.dim_value}"


def pin(value: ValueInfoProto, real: Datum, stale_too: bool = False) -> None:
    """Write the real size on each axis that is declared without a number."""
    if kind_of(value.type) != "tensor" or not isinstance(real, Value):
        return
    tensor, dims = value.type.tensor_type, dims_of(value.type)
    if stale_too or dims is None:
        tensor.shape.CopyFrom(type_of(real).tensor_type.shape)
    elif len(dims) == len(real.shape):
        for dim, stated, size in zip(tensor.shape.dim, dims, real.shape, strict=True):
            if not isinstance(stated, int):
                dim.dim_value = size
