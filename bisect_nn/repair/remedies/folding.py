"""Compute beforehand what is the same on every input."""

from collections.abc import Collection, Iterator, Mapping

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import bloats
from bisect_nn.graph.ir.values import Value
from bisect_nn.repair.fixed_tensors import FixedTensors, dynamic_inputs
from bisect_nn.repair.patch import Patch
from bisect_nn.repair.remedies.declared_shapes import PIN
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.selection import positions_of
from bisect_nn.repair.step import Edited, Step

FOLD = Step("fold", "fold constants")
# These tell the toolchain how a weight is quantized.
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def fold_at_the_culprit(case: Case) -> Iterator[Remedy]:
    """The small model is of no use here, since cutting it out has folded its operands or made them inputs."""
    index, fixed = case.model.index, FixedTensors(case.model).values
    computed = fixed - index.constants
    if case.pattern and any(computed & {*index.reads[at], *index.writes[at]} for at in case.culprits):
        yield Remedy([FOLD], screen=False)
        here = Step("fold", "fold the constants of the failing nodes")
        yield Remedy([here], case.pattern.small.index.units, screen=False)


def fold_everywhere(case: Case) -> Iterator[Remedy]:
    yield Remedy([FOLD], screen=False)
    if dynamic_inputs(case.model):
        yield Remedy([PIN, FOLD], screen=False, prepares=True)
        yield Remedy([PIN], screen=False)


def fold(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    """With no nodes given, large results and quantized weights are left alone."""
    patch, index = Patch(model), model.index
    chosen = [
        name for at in positions_of(model, step.nodes) for name in (*index.reads[at], *index.writes[at])
    ]
    wanted = set(chosen) - index.constants if step.nodes else _harmless(patch)
    needed, folded = set(index.outputs), []
    for at in (*reversed(index.units), *index.constant_nodes):
        names = [name for name in index.writes[at] if name in needed]
        if names and all(name in wanted and _is_foldable(patch, name) for name in names):
            folded += names
            patch.replace(at, [])
        elif names:
            needed.update(index.reads[at])
    for name, value in model.reference.values(folded).items():
        assert isinstance(value, Value)
        patch.edit.add_constant(name, value)
    return patch.finish()


def _is_foldable(patch: Patch, name: str) -> bool:
    return name in patch.fixed.values and name not in patch.index.outputs and patch.value(name) is not None


def _harmless(patch: Patch) -> Collection[str]:
    index, found = patch.index, set(patch.index.constants)
    for at in index.units:
        op = index.nodes[at].op_type
        if op in ("Shape", "Size") or (op not in _QUANTIZERS and found.issuperset(index.reads[at])):
            found.update(index.writes[at])
    return {
        name
        for name in found & patch.fixed.values
        if name in index.constants or not bloats(patch.model, name)
    }
