"""Keep some nodes of a model and cut the rest away, changing only what the cut forces."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from onnx import GraphProto, ModelProto, helper

from bisect_nn.graph.candidate import Candidate, Validity
from bisect_nn.graph.edit.declarations import loosen
from bisect_nn.graph.edit.editing import with_one_shape
from bisect_nn.graph.io.save import shell_of
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.types import dims_of, type_of
from bisect_nn.graph.ir.values import Datum, Folded, Value

# A folded tensor may take this many bytes, or this many times those of the constants that it is made from, as
# when 4-bit weights are dequantized.
MAX_FOLDED_BYTES, _FOLDED_GROWTH = 1 << 20, 8


def cut(
    candidate: Candidate, keep: Iterable[int], spare: Iterable[str] = (), fold: bool = True
) -> Candidate | None:
    """The model of the nodes at these positions, or None if they do not make one as valid as `candidate`.

    A cut edge becomes an input with its real value, or a constant if it was computed from constants and
    shapes alone. There is no cut where such a constant would make the model much larger. Without `fold`,
    the edges that this cut makes become inputs all the same. What the kept nodes made only for the others
    becomes an output, or the toolchain would prune them as dead code. The `spare` constants stay even if no
    kept node reads them.
    """
    # Cutting from the source gives the same bytes for the same nodes, by whatever way they were reached.
    source, positions = candidate.cut_from or (candidate, range(len(candidate.index.nodes)))
    index = source.index
    units = {positions[at] for at in keep} - index.constant_nodes
    if not units:
        return None
    order = sorted(units)
    read = dict.fromkeys(name for at in order for name in index.reads[at])
    # An input or constant that was already unused stays, because it may itself be the trigger.
    present = {*read, *(name for name in (*index.constants, *index.inputs) if name not in index.consumers)}
    present.update(name for name in spare if name in index.constants)
    nodes = sorted(units | {at for at in index.constant_nodes if not present.isdisjoint(index.writes[at])})
    written = {name for at in nodes for name in index.writes[at]}
    edges = [name for name in read if name in index.producer and name not in written]
    fixed = [name for name in edges if (fold or name in candidate.index.constants) and _folds(source, name)]
    fed = [name for name in edges if name not in fixed]
    if any(bloats(source, name) for name in edges if name in index.folded):
        return None

    proto = shell_of(source.proto)
    proto.graph.node.extend(index.nodes[at] for at in nodes)
    _keep_declarations(index.graph, proto.graph, present - set(edges), written)
    sinks = _sinks(index, order, read, has_outputs=bool(proto.graph.output))
    if not _add_ends(source, proto, edges, set(fed), sinks):
        return None
    declared = {value.name for value in (*proto.graph.input, *proto.graph.output)} - set(index.outputs)
    inner = (written | present) - declared - set(edges)
    proto.graph.value_info.extend(value for value in index.graph.value_info if value.name in inner)
    _forget_symbols(source, proto.graph, units, fixed)

    samples = tuple(
        {**{n: datum for n, datum in sample.items() if n in present}, **_fed_values(source, at, fed)}
        for at, sample in enumerate(source.samples)
    )
    # A later cut from the source would fold the edges that this one was asked not to.
    cut_from = (source, tuple(nodes)) if fold else None
    result = Candidate(proto, samples, source.workspace, source.annotated, source.renaming, cut_from)
    result = with_one_shape(result) if source.annotated else result
    if candidate.validity is Validity.REJECTED or result.validity >= candidate.validity:
        return result
    # onnx's inference and onnxruntime disagree on a few shapes, such as a pool's with `ceil_mode`. And with
    # real sizes to go on, inference rejects the branches of an If that are meant for other sizes.
    steps: list[tuple[list[str], int]] = [([], 0), (fed, 2), (fed, 0)]
    looser = (_loosened(result, sinks, inputs, least) for inputs, least in steps)
    return next((option for option in looser if option.validity >= candidate.validity), None)


def _keep_declarations(old: GraphProto, new: GraphProto, present: set[str], written: set[str]) -> None:
    new.input.extend(value for value in old.input if value.name in present)
    new.initializer.extend(tensor for tensor in old.initializer if tensor.name in present)
    new.sparse_initializer.extend(
        sparse for sparse in old.sparse_initializer if sparse.values.name in present
    )
    # An output stays one even when a kept node reads it.
    new.output.extend(value for value in old.output if value.name in written or value.name in present)
    new.quantization_annotation.extend(
        note
        for note in old.quantization_annotation
        if note.tensor_name in written or note.tensor_name in present
    )


def _folds(source: Candidate, name: str) -> bool:
    """Whether one constant can stand for this tensor in every sample."""
    if name not in source.index.folded or not isinstance(source.reference.describe(name), Value):
        return False
    if len(source.samples) == 1 or name not in source.dynamic_axes.follows_sizes:
        return True
    values = (source.reference_for(at).values([name])[name] for at in range(len(source.samples)))
    return len({value.digest for value in values if isinstance(value, Value)}) == 1


def bloats(source: Candidate, name: str) -> bool:
    """Whether this tensor is far larger than the constants that it is computed from."""
    index, describe = source.index, source.reference.describe
    if not isinstance(value := describe(name), Value) or value.nbytes <= MAX_FOLDED_BYTES:
        return False
    made_from = {read for at in index.folding(name) for read in index.reads[at]} & index.constants
    return value.nbytes > _FOLDED_GROWTH * sum(
        v.nbytes for v in map(describe, made_from) if isinstance(v, Value)
    )


def _add_ends(
    source: Candidate, proto: ModelProto, edges: list[str], fed: set[str], sinks: list[str]
) -> bool:
    """Declare the cut edges, as inputs or constants, and the new outputs. False if one has no known type."""
    graph = proto.graph
    constants = source.reference.values(name for name in edges if name not in fed)
    for name in edges:
        if isinstance(datum := constants.get(name), Value):
            graph.initializer.append(source.workspace.weights.tensor(name, datum))
            if proto.ir_version < 4:
                graph.input.append(helper.make_value_info(name, type_of(datum)))
        elif declared := source.end_type(name, is_input=True):
            graph.input.append(helper.make_value_info(name, declared))
        else:
            return False
    for name in sinks:
        if (declared := source.end_type(name, is_input=False)) is None:
            return False
        graph.output.append(helper.make_value_info(name, declared))
    return True


def _fed_values(source: Candidate, sample: int, names: list[str]) -> dict[str, Datum]:
    values = source.reference_for(sample).values(names)
    for name in source.index.folded.intersection(names):
        if isinstance(value := values[name], Value):
            values[name] = Folded(value.dtype, value.shape, value.data)
    return values


def _forget_symbols(source: Candidate, graph: GraphProto, units: set[int], fixed: list[str]) -> None:
    """A dynamic size that was folded is a number from there on, which no symbol below it may contradict."""
    index = source.index
    if not fixed or source.annotated or not (below := source.dynamic_axes.follows_sizes.intersection(fixed)):
        return
    for at in index.units:
        if at in units and not below.isdisjoint(index.reads[at]):
            below.update(index.writes[at])
    for value in (value for value in (*graph.value_info, *graph.output) if value.name in below):
        for dim, stated in zip(value.type.tensor_type.shape.dim, dims_of(value.type) or (), strict=False):
            if isinstance(stated, str):
                dim.ClearField("dim_param")


def _sinks(index: Index, order: list[int], read: Mapping[str, None], has_outputs: bool) -> list[str]:
    unread = [
        name for at in order for name in index.writes[at] if name not in read and name not in index.outputs
    ]
    # What was dead in the source stays dead, unless that leaves no output at all.
    sinks = [name for name in unread if name in index.consumers]
    return sinks if sinks or has_outputs else unread[-1:]


def _loosened(result: Candidate, outputs: Collection[str], inputs: Collection[str], least: int) -> Candidate:
    """A copy that declares no sizes for these outputs, and symbols for those of `least` or more in these inputs."""
    proto = ModelProto.FromString(result.skeleton)
    for value in proto.graph.output:
        for dim in value.type.tensor_type.shape.dim:
            # To inference a -1 is a size, which contradicts any other.
            if value.name in outputs or dim.dim_value < 0:
                dim.Clear()
    for value in (value for value in proto.graph.input if value.name in inputs):
        loosen(value.type, least)
    return replace(result, proto=proto)
