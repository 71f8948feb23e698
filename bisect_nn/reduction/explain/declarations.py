"""Keep what the model computes, and change what it declares about its shapes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from onnx import ModelProto, TensorShapeProto, ValueInfoProto, shape_inference

from bisect_nn.bundle.explanation import Topic
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.types import admits
from bisect_nn.graph.ir.values import Shape
from bisect_nn.graph.printing import printable
from bisect_nn.reduction.explain.variation import Variation

Dimension = TensorShapeProto.Dimension


def declared_shapes(model: Candidate) -> Iterator[Variation]:
    """Vary the declarations that are not plain and true. The search has kept them, so they may well matter."""
    if stale := [
        value.name for value, shape in _declared(model, model.proto) if not admits(value.type, shape)
    ]:
        text = f"the stale shape of {', '.join(map(printable, stale))} corrected"
        yield _varied(model, text, _correct)
    if not model.annotated and any(graph.value_info for graph in walk.all_graphs(model.proto)):
        yield replace(_varied(model, "without value_info", _drop_value_info), removal=True)
    dims = [dim for dim, _ in _dims(model, model.proto)]
    if spellings := _spellings(dim for dim in dims if not _is_static(dim)):
        yield _varied(
            model, f"static sizes in place of {spellings}", _respelling(lambda d: not _is_static(d), _static)
        )
    if spellings := _spellings(filter(_is_placeholder, dims)):
        yield _varied(
            model, f"symbolic sizes in place of {spellings}", _respelling(_is_placeholder, _symbolic)
        )


def dynamic_shapes(model: Candidate) -> Iterator[Variation]:
    """Declare less: a symbol where the model has only numbers, or -1 where it has symbols."""
    dims = list(_dims(model, model.proto))
    if model.annotated or any(_is_negative(dim) for dim, _ in dims):
        return
    if any(_is_symbolic(dim) for dim, _ in dims):
        yield _varied(model, "-1 in place of symbolic sizes", _respelling(_is_symbolic, _negative))
    elif all(dim.dim_value == size for dim, size in dims):
        yield _varied(model, "a symbolic size for the first axis of each input", _loosen_first_axis)


def _varied(model: Candidate, text: str, change: Callable[[Candidate, ModelProto], None]) -> Variation:
    """An `Edit` would bring declarations up to date, so the copy is made here."""
    proto = ModelProto.FromString(model.skeleton)
    change(model, proto)
    other = Candidate(proto, model.samples, model.workspace, model.annotated, model.renaming)
    return Variation(Topic.DECLARED_SHAPE, text, other if other.validity >= model.validity else None)


def _declared(model: Candidate, proto: ModelProto) -> Iterator[tuple[ValueInfoProto, Shape]]:
    """Each declaration in `proto` with the tensor's real shape."""
    for value in (*proto.graph.input, *proto.graph.value_info, *proto.graph.output):
        if value.type.HasField("tensor_type") and (shape := model.reference.shape(value.name)) is not None:
            yield value, shape


def _dims(model: Candidate, proto: ModelProto) -> Iterator[tuple[Dimension, int]]:
    for value, shape in _declared(model, proto):
        if len(dims := value.type.tensor_type.shape.dim) == len(shape):
            yield from zip(dims, shape, strict=True)


def _is_negative(dim: Dimension) -> bool:
    return bool(dim.dim_value < 0)


def _is_symbolic(dim: Dimension) -> bool:
    return not dim.HasField("dim_value")


def _is_static(dim: Dimension) -> bool:
    return not (_is_negative(dim) or _is_symbolic(dim))


def _is_placeholder(dim: Dimension) -> bool:
    """Whether an exporter has spelled an unknown size in a way of its own."""
    return _is_negative(dim) or dim.dim_param == "?"


def _spellings(dims: Iterable[Dimension]) -> str:
    kinds = {
        str(d.dim_value) if _is_negative(d) else "'?'" if _is_placeholder(d) else "symbolic ones"
        for d in dims
    }
    return ", ".join(sorted(kinds))


def _static(size: int) -> Dimension:
    return Dimension(dim_value=size)


def _symbolic(size: int) -> Dimension:
    return Dimension(dim_param=f"size_{size}")


def _negative(_size: int) -> Dimension:
    return Dimension(dim_value=-1)


def _respelling(
    chosen: Callable[[Dimension], bool], spell: Callable[[int], Dimension]
) -> Callable[[Candidate, ModelProto], None]:
    def respell(model: Candidate, proto: ModelProto) -> None:
        for dim, size in _dims(model, proto):
            if chosen(dim):
                dim.CopyFrom(spell(size))

    return respell


def _correct(model: Candidate, proto: ModelProto) -> None:
    for value, shape in _declared(model, proto):
        dims = value.type.tensor_type.shape.dim
        if not admits(value.type, shape) and len(dims) != len(shape):
            del dims[:]
            dims.extend(map(_static, shape))
    for dim, size in _dims(model, proto):
        if _is_static(dim):
            dim.dim_value = size


def _drop_value_info(_model: Candidate, proto: ModelProto) -> None:
    for graph in walk.all_graphs(proto):
        del graph.value_info[:]


def _loosen_first_axis(model: Candidate, proto: ModelProto) -> None:
    """The tensors that follow get the symbol where inference carries it, and no size where inference is lost."""
    graph = proto.graph
    for value in graph.input:
        if value.name in model.index.inputs and (dims := value.type.tensor_type.shape.dim):
            dims[0].CopyFrom(_symbolic(dims[0].dim_value))
    symbols = {dim.dim_param for value in graph.input for dim in value.type.tensor_type.shape.dim}
    bare = ModelProto.FromString(proto.SerializeToString())
    del bare.graph.value_info[:], bare.graph.output[:]
    try:
        inferred = {value.name: value for value in shape_inference.infer_shapes(bare).graph.value_info}
    except shape_inference.InferenceError:
        inferred = {}
    for value in (*graph.value_info, *graph.output):
        if value.name in model.index.producer:
            known = inferred[value.name].type.tensor_type.shape.dim if value.name in inferred else ()
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                if axis >= len(known) or not (known[axis].dim_value or known[axis].dim_param in symbols):
                    dim.Clear()
                else:
                    dim.CopyFrom(known[axis])
