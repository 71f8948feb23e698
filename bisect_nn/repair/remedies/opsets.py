"""Convert the model to another opset."""

from collections.abc import Iterator, Mapping

from onnx import ModelProto, defs, helper, version_converter

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.schemas import standard_opset
from bisect_nn.repair.patch import succeeding
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.step import Edited, Step

# Toolchains support the first two best.
_OPSETS = (17, 13, 21, 11)
_OLD = 13


def newer_opset(case: Case) -> Iterator[Remedy]:
    """A toolchain that lacks the old form of one op lacks that of others, so this comes before their rewrites."""
    if standard_opset(case.model.proto) < _OLD:
        yield from other_opsets(case)


def other_opsets(case: Case) -> Iterator[Remedy]:
    """Those at which a failing op has another version. With no culprit, only the first other opset."""
    now = standard_opset(case.model.proto)
    nodes = walk.nested(case.model.index.nodes[at] for at in case.culprits)
    ops = sorted({node.op_type for node in nodes if walk.is_standard(node)})
    seen = [_versions(ops, now)] if ops else []
    for opset in (one for one in _OPSETS if one != now):
        if (versions := _versions(ops, opset)) not in seen and all(versions):
            seen.append(versions)
            yield Remedy([Step("opset", f"convert to opset {opset}", [str(opset)])])


def _versions(ops: list[str], opset: int) -> list[int]:
    return [defs.get_schema(op, opset).since_version if defs.has(op, opset) else 0 for op in ops]


def convert(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    """The converter also infers shapes and renames their symbols, so only its nodes and constants are taken."""
    opset, source = int(step.how[0]), ModelProto.FromString(model.skeleton)
    if opset == standard_opset(source) or source.functions:
        return None
    try:
        converted = version_converter.convert_version(source, opset).graph
    except Exception:  # onnx raises several unrelated types for an op that it cannot convert.
        return None
    edit = Edit(model)
    for entry in edit.proto.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = opset
    edit.proto.ir_version = max(
        source.ir_version, helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    )
    del edit.graph.node[:]
    edit.graph.node.extend(converted.node)
    edit.graph.initializer.extend(
        one for one in converted.initializer if one.name not in model.index.constants
    )
    result = succeeding(model, edit.proto)
    return Edited(result) if result else None
