"""Operator schemas, at the opset that a model imports."""

from collections.abc import Sequence

from onnx import ModelProto, NodeProto, defs


def schema_of(model: ModelProto, node: NodeProto) -> defs.OpSchema | None:
    """The node's schema, or None for a custom op."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    versions = (entry.version for entry in model.opset_import if entry.domain in (domain, node.domain))
    try:
        return defs.get_schema(node.op_type, next(versions, 1), domain)
    except defs.SchemaError:
        return None


def standard_opset(model: ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 1)


def is_optional(formals: Sequence[defs.OpSchema.FormalParameter], at: int) -> bool:
    """Whether an input or output may be left out. Of a variadic one, all but the first may."""
    options = defs.OpSchema.FormalParameterOption
    if at < len(formals):
        return bool(formals[at].option == options.Optional)
    return bool(formals) and formals[-1].option == options.Variadic
