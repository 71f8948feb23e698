"""Drop `value_info`, which no model needs and which goes stale when a model is edited."""

from collections.abc import Collection, Iterator
from functools import partial

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import retain
from bisect_nn.graph.ir.types import admits
from bisect_nn.graph.pattern import Place
from bisect_nn.repair.patch import Patch
from bisect_nn.repair.remedy import Case, Remedy


def drop_value_info(case: Case) -> Iterator[Remedy]:
    # The search drops it unless the failure needs it, or the toolchain does.
    if case.small.annotated or not case.small.proto.graph.value_info:
        return
    if _stale(case.small):
        yield Remedy("declared shape", "drop the stale value_info", partial(_drop, True))
    yield Remedy("declared shape", "drop all value_info", partial(_drop, False))


def _drop(only_stale: bool, patch: Patch, _place: Place) -> None:
    entries = patch.edit.graph.value_info
    names = _stale(patch.like) if only_stale else {value.name for value in entries}
    patch.touched += [value.name for value in entries if value.name in names]
    retain(entries, lambda value: value.name not in names)


def _stale(model: Candidate) -> Collection[str]:
    shapes = ((value, model.reference.shape(value.name)) for value in model.proto.graph.value_info)
    return {value.name for value, shape in shapes if shape is not None and not admits(value.type, shape)}
