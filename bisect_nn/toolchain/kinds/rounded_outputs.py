"""Tell the integer outputs that stand for real numbers from those that are classes, indices or counts."""

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.types import dtype_of

# What these ops return is a choice or a size, however inexact their inputs are.
_CHOICES = frozenset(
    {
        *("ArgMax", "ArgMin", "TopK", "NonZero", "NonMaxSuppression", "Shape", "Size"),
        *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN", "IsInf"),
    }
)
_CASTS = ("Cast", "CastLike")


def rounded_outputs(model: Candidate) -> list[str]:
    """The integer outputs that come of quantizing, or of casting a computed float. They have a float's errors."""
    return [name for name in model.index.outputs if _kind(model, name) in "iu" and _is_rounded(model, name)]


def _is_rounded(model: Candidate, output: str) -> bool:
    index, pending, seen = model.index, [output], {output}
    while pending:
        name = pending.pop()
        if name in index.constants or (at := index.producer.get(name)) is None:
            continue
        op = index.nodes[at].op_type
        if op in _CHOICES:
            continue
        quantizes = "Quantize" in op or op.startswith("QLinear") or op == "QGemm"
        if quantizes or (_kind(model, name) == "f" and op not in _CASTS):
            return True
        pending += set(index.reads[at]) - seen
        seen.update(index.reads[at])
    return False


def _kind(model: Candidate, name: str) -> str:
    """numpy's letter for the tensor's kind of number, or `?`."""
    declared = model.reference.type(name)
    dtype = dtype_of(declared) if declared else None
    return "?" if dtype is None else dtype.kind
