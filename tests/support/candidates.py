"""Small models in ONNX's own syntax, as candidates, and what they declare."""

import onnx

from bisect_nn.graph.ir.constants import constant_value
from bisect_nn.inputs import InputSpec, open_model


def parsed(text, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]>' + text)


def candidate(model, workspace, inputs=None, calibration=()):
    model = parsed(model) if isinstance(model, str) else model
    spec = InputSpec(data=[inputs] if inputs else (), calibration=calibration)
    return next(open_model(model, workspace, spec).candidates(static_shapes=False))[1]


def declared(graph):
    """Each declared shape as it is spelled, with None for a size or a shape that is left out."""
    return {
        value.name: [getattr(dim, dim.WhichOneof("value") or "", None) for dim in tensor.shape.dim]
        if (tensor := value.type.tensor_type).HasField("shape")
        else None
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def constant(model, name):
    return constant_value(model.index, name, model.workspace.weights).array().tolist()


def keeping(model, *op_types):
    return [at for at in model.index.units if model.index.nodes[at].op_type in op_types]
