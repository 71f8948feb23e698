"""Pin a model's dynamic shapes, or drop or redo its `value_info`, which goes stale when a model is edited."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from onnx import ModelProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.declarations import pin
from bisect_nn.graph.edit.editing import retain, with_one_shape
from bisect_nn.graph.ir.types import admits, kind_of, shape_text
from bisect_nn.graph.printing import printable
from bisect_nn.repair.fixed_tensors import FixedTensors, dynamic_inputs
from bisect_nn.repair.patch import Patch, succeeding
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.step import Edited, Step

PIN = Step("pin", "pin the dynamic shapes")
DECLARE = Step("declared shape", "declare every tensor's shape anew", ["redo"])
_DROP_STALE = Step("declared shape", "drop the stale value_info", ["stale"])
_DROP_ALL = Step("declared shape", "drop all value_info", ["all"])


def drop_value_info(case: Case) -> Iterator[Remedy]:
    small = case.pattern.small if case.pattern else None
    if small and not small.annotated and small.proto.graph.value_info:
        yield from [Remedy([_DROP_STALE])] * bool(_stale(small))
        yield Remedy([_DROP_ALL])


def pin_shapes(case: Case) -> Iterator[Remedy]:
    if dynamic_inputs(case.model):
        yield Remedy([PIN])


def redo_value_info(case: Case) -> Iterator[Remedy]:
    yield Remedy([DECLARE])
    yield Remedy([_DROP_ALL], screen=False)


def redeclare(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    if "redo" in step.how:
        redone = declared(model)
        return Edited(redone) if redone and redone.skeleton != model.skeleton else None
    patch = Patch(model)
    entries = patch.edit.graph.value_info
    names = _stale(model) if "stale" in step.how else {value.name for value in entries}
    patch.touched += [value.name for value in entries if value.name in names]
    retain(entries, lambda value: value.name not in names)
    return patch.finish()


def pin_inputs(model: Candidate, _step: Step, _options: Mapping[str, str]) -> Edited | None:
    proto, shapes = ModelProto.FromString(model.skeleton), []
    for value in proto.graph.input:
        if value.name in dynamic_inputs(model) and kind_of(value.type) == "tensor":
            pin(value, model.reference.describe(value.name))
            shapes.append(f"{printable(value.name)}:{shape_text(model.reference.shape(value.name))}")
    # The same graph on the same sample has the same reference values.
    shared = {} if model.cut_from else {0: model.reference}
    draft = replace(model, proto=proto, verbatim=None, cut_from=None, known_references=shared)
    pinned = shapes and _with_real_shapes(with_one_shape(draft), add=False, like=model)
    return Edited(pinned, narrows=f"it takes only {' '.join(shapes)}") if pinned else None


def declared(model: Candidate) -> Candidate | None:
    """A copy that declares each shape that is the same on every input. A size that follows the data stays open."""
    return _with_real_shapes(model, add=True, like=model)


def _with_real_shapes(model: Candidate, add: bool, like: Candidate) -> Candidate | None:
    proto, fixed, reference = (
        ModelProto.FromString(model.skeleton),
        FixedTensors(model).shapes,
        model.reference,
    )
    graph, index = proto.graph, model.index
    listed = {value.name for value in (*graph.value_info, *graph.output)}
    for name in (name for at in index.units for name in index.writes[at] if add):
        if name in fixed and name not in listed and (kind := reference.type(name)):
            graph.value_info.add(name=name, type=kind)
    for value in (value for value in (*graph.value_info, *graph.output) if value.name in fixed):
        pin(value, reference.describe(value.name), stale_too=True)
    shared = {} if model.cut_from else model.known_references
    result = succeeding(like, proto)
    return result and replace(result, samples=model.samples, known_references=shared)


def _stale(model: Candidate) -> Collection[str]:
    shapes = ((value, model.reference.shape(value.name)) for value in model.proto.graph.value_info)
    return {value.name for value, shape in shapes if shape is not None and not admits(value.type, shape)}
