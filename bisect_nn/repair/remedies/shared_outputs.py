"""Isolate, or else drop, an output that is also read inside the model."""

from collections.abc import Iterator, Mapping

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import retain
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.repair.patch import NO_OPS, Patch
from bisect_nn.repair.remedy import FEWER_OUTPUTS, Case, Remedy
from bisect_nn.repair.selection import positions_of
from bisect_nn.repair.step import Edited, Step

DROP = "drop"


def shared_outputs(case: Case) -> Iterator[Remedy]:
    index = case.pattern.small.index if case.pattern else None
    if not index or not (makers := [at for at in index.units if _shared(index, at)]):
        return
    for op in ("Identity", *(op for op in NO_OPS if op != "Identity")):
        text = f"put a no-op {op} before the output that is also read inside"
        yield Remedy([Step("output", text, [op])], makers, group="isolate")
    if FEWER_OUTPUTS in case.allow:
        text, cost = "drop the output that is also read inside", "the model no longer returns that output"
        yield Remedy([Step("output", text, [DROP], cost=cost)], makers)


def _shared(index: Index, at: int) -> list[str]:
    return [name for name in index.writes[at] if name in index.outputs and name in index.consumers]


def change_outputs(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    how, patch = step.how[0], Patch(model)
    for at in positions_of(model, step.nodes):
        for name in _shared(model.index, at):
            if how == DROP:
                _drop(patch, name)
            else:
                _isolate(patch, at, name, how)
    return patch.finish()


def _isolate(patch: Patch, at: int, name: str, op: str) -> None:
    if value := patch.value(name):
        inner = patch.twin(name)
        for node in patch.edit.graph.node:
            walk.rename_in_node(node, {name: inner})
        patch.insert_after(at, patch.no_op(op, inner, name, value))
        patch.touched.append(name)


def _drop(patch: Patch, name: str) -> None:
    graph = patch.edit.graph
    if all(value.name != name for value in graph.value_info):
        graph.value_info.append(patch.index.outputs[name])
    retain(graph.output, lambda value: value.name != name)
    patch.touched.append(name)
