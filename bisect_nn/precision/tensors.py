"""Which of a model's tensors a low precision acts on, and how large their values get."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.operands import is_structural
from bisect_nn.graph.ir.values import Sample, Value
from bisect_nn.precision.rewrite import Rewrite

QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear")
# A toolchain takes the constants of these ops as settings, and does not compute with them in low precision.
_TAKE_SETTINGS = (*QUANTIZERS, "DequantizeLinear", "NonMaxSuppression", "Clip", "Pow", "Dropout")


def float_type(model: Candidate, name: str) -> np.dtype[Any] | None:
    """The tensor's type, if it is float32 or float16 and has any values."""
    value = model.reference.describe(name)
    is_float = isinstance(value, Value) and value.size and value.dtype in (np.float32, np.float16)
    return value.dtype if isinstance(value, Value) and is_float else None


def readers(model: Candidate, name: str) -> list[int]:
    """The nodes that compute with a tensor's values when the model runs."""
    index = model.index

    def computes(at: int) -> bool:
        node = index.nodes[at]
        if index.folded.issuperset(index.writes[at]):
            return False
        places = [place for place, operand in enumerate(node.input) if operand == name]
        is_setting = name in index.folded and (node.op_type in _TAKE_SETTINGS or "QLinear" in node.op_type)
        return not places or any(
            not (is_structural(node, place) or (is_setting and place)) for place in places
        )

    return list(filter(computes, index.consumers.get(name, ())))


def data_tensors(model: Candidate) -> list[str]:
    """The top graph's float32 inputs, activations and weights, in the order in which they are first used."""
    index = model.index
    names = dict.fromkeys(name for at in index.units for name in (*index.reads[at], *index.writes[at]))
    return [
        name
        for name in names
        if float_type(model, name) == np.float32 and (name in index.outputs or readers(model, name))
    ]


def ranges_of(
    model: Candidate, names: Sequence[str], samples: Iterable[Sample]
) -> dict[str, tuple[float, float]]:
    """The least and the greatest finite value of each of these tensors, or 0 if that is further out."""
    rewrite = Rewrite(model.proto)
    zero, one = rewrite.constant(0), rewrite.constant(1)
    ends = {}
    for name in names:
        values = rewrite.op("Cast", name, to=TensorProto.FLOAT)
        is_finite = rewrite.op("Less", rewrite.op("Sub", values, values), one)  # Infinity less itself is NaN.
        finite = rewrite.op("Where", is_finite, values, zero)
        ends[name] = [rewrite.op(op, finite, keepdims=0) for op in ("ReduceMin", "ReduceMax")]
    if not ends:
        return {}
    with model.workspace.evaluator.holding(
        rewrite.finish(end for pair in ends.values() for end in pair)
    ) as infer:
        runs = list(map(infer, samples))
    return {
        name: (min(0.0, *(float(run[low]) for run in runs)), max(0.0, *(float(run[high]) for run in runs)))
        for name, (low, high) in ends.items()
    }
