"""Expand an op into the function body that its ONNX schema gives."""

from onnx import FunctionProto, NodeProto, defs, helper, numpy_helper

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.schemas import schema_of
from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rules, Unfit, require

RULES = Rules()


def _body(op: Rewrite, schema: defs.OpSchema) -> FunctionProto:
    """The newest that the model's opset can hold."""
    if versions := [one for one in schema.function_opset_versions if one <= op.opset]:  # type: ignore[attr-defined]
        return FunctionProto.FromString(schema.get_function_with_opset_version(max(versions)))  # type: ignore[attr-defined]
    versions = [one for one in schema.context_dependent_function_opset_versions if one <= op.opset]  # type: ignore[attr-defined]
    require(versions)
    types = (
        helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(op.type_of(name)), [None] * op.rank(name)
        )
        if name
        else helper.make_empty_tensor_value_info("").type
        for name in op.node.input
    )
    try:
        text = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            max(versions), op.node.SerializeToString(), [one.SerializeToString() for one in types]
        )
    except Exception:  # onnx raises several unrelated types for a node that it has no body for.
        raise Unfit from None
    return FunctionProto.FromString(text)


def _attributes(op: Rewrite, schema: defs.OpSchema, node: NodeProto) -> dict[str, object]:
    """A node's attributes, with the caller's values where it refers to them."""
    found = {}
    for entry in node.attribute:
        source = entry
        if wanted := entry.ref_attr_name:
            source = walk.attribute(op.node, wanted) or schema.attributes[wanted].default_value
        if source.type:
            found[entry.name] = helper.get_attribute_value(source)
    return found


@RULES.add("", "as the function body in its ONNX schema", ANY)
def function_body(op: Rewrite, _x: str) -> list[str]:
    schema = schema_of(op.patch.model.proto, op.node)
    # The body of Softplus overflows where the op does not.
    if schema is None or op.node.op_type == "Softplus":
        raise Unfit
    body = _body(op, schema)
    require(body.node and not any(any(walk.bodies(node)) for node in body.node))
    names = dict(zip(body.input, op.node.input, strict=False))
    given, constants = set(op.node.input), dict[str, object]()
    for node in body.node:
        inputs, attributes = [names.get(name, "") for name in node.input], _attributes(op, schema, node)
        if node.op_type == "CastLike" and inputs[0] in constants and inputs[1] in given:
            # Bodies type their numbers in this way, and few toolchains have CastLike.
            names[node.output[0]] = op.constant(constants[inputs[0]], op.type_of(inputs[1]))
            continue
        op.nodes.append(
            op.patch.make(node.op_type, inputs, op.node.output[0], len(node.output), **attributes)
        )
        names.update(zip(node.output, op.nodes[-1].output, strict=True))
        for key, value in attributes.items() if node.op_type == "Constant" else ():
            constants[op.nodes[-1].output[0]] = numpy_helper.to_array(value) if key == "value" else value  # type: ignore[arg-type]
    return [names.get(name, "") for name in body.output]
