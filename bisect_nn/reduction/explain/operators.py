"""Keep the graph's form, and change its opset or put a trivial op in the place of one of its nodes."""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, NodeProto, helper, version_converter

from bisect_nn.bundle.explanation import Topic
from bisect_nn.graph.candidate import Candidate, Validity
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.values import Value
from bisect_nn.graph.resize.dimension_constraints import BROADCASTING
from bisect_nn.reduction.explain.structure import node_text, parts_of
from bisect_nn.reduction.explain.variation import Variation

# Toolchains support these two best. The last is for ops that are newer than both.
_OPSETS = (17, 13, 21)
# Optimisers remove an Identity, which would show only what cutting the node out has shown.
_TRIVIAL = {"f": ("Relu", "Sigmoid"), "i": ("Abs", "Neg"), "u": ("Abs",), "b": ("Not",)}


def opsets(model: Candidate) -> Iterator[Variation]:
    """The same ops at one other opset, if they compute the same there."""
    old = next((e.version for e in model.proto.opset_import if e.domain in ("", "ai.onnx")), None)
    for new in (version for version in _OPSETS if old and version != old):
        for other in (build(model, new) for build in (_relabelled, _converted)):
            if other and _outputs(other) == _outputs(model):
                variation = Variation(Topic.OPSET, f"opset {new} in place of {old}", other)
                if variation.checked(model):
                    yield variation
                    return


def _at_opset(model: Candidate, version: int) -> Edit:
    edit = Edit(model)
    for entry in edit.proto.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = version
    return edit


def _relabelled(model: Candidate, version: int) -> Candidate | None:
    return _at_opset(model, version).finish()


def _converted(model: Candidate, version: int) -> Candidate | None:
    """For ops whose attributes have become operands. The converter also tidies, so only its nodes are taken."""
    if model.validity is not Validity.VALID or model.node_count != len(model.index.units):
        return None
    try:
        converted = version_converter.convert_version(ModelProto.FromString(model.skeleton), version).graph
    except Exception:  # onnx raises several unrelated types for an op that it cannot convert.
        return None
    edit = _at_opset(model, version)
    del edit.graph.node[:]
    edit.graph.node.extend(converted.node)
    edit.graph.initializer.extend(t for t in converted.initializer if t.name not in model.index.constants)
    return edit.finish()


def _outputs(model: Candidate) -> dict[str, str]:
    return {name: Value.of(value.array()).digest for name, value in model.expected_outputs().items()}


def trivial_ops(model: Candidate) -> Iterator[Variation]:
    """Swap each op for a trivial one with the same neighbours, where one gives its readers the same type and shape."""
    for at in reversed(model.index.units):
        node, edit = model.index.nodes[at], Edit(model)
        if new := _stand_in(edit, node):
            edit.replace_nodes({at: [new]})
            yield Variation(
                Topic.OP, f"{new.op_type} in place of {node_text(node)}", edit.finish(), parts_of(node)
            )


def _stand_in(edit: Edit, node: NodeProto) -> NodeProto | None:
    index, describe = edit.source.index, edit.source.reference.describe
    names = [name for name in node.input if name]
    if len(node.output) != 1 or not names or list(walk.bodies(node)):
        return None
    computed = [name for name in names if name in index.producer and name not in index.constants]
    source = next(iter(computed or [name for name in names if name not in index.constants]), names[0])
    data, result = describe(source), describe(node.output[0])
    if not (isinstance(data, Value) and isinstance(result, Value)) or data.dtype != result.dtype:
        return None
    options: tuple[str, ...]
    if node.op_type in BROADCASTING and len(names) == 2:
        options, operands = ("Add", "Mul"), names
    elif len(computed) > 1:
        return None
    elif data.shape == result.shape or node.output[0] not in index.consumers:
        options, operands = _TRIVIAL.get(data.dtype.kind, ()), [source]
    elif data.size != result.size:
        return None
    else:
        shape = edit.add_constant(edit.fresh_name("shape"), Value.of(np.array(result.shape, np.int64)))
        options, operands = ("Reshape",), [source, shape]
    op = next((op for op in options if op != node.op_type), None)
    return helper.make_node(op, operands, node.output, node.name) if op else None
