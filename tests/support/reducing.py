"""Quick reductions in this process, against faults written as predicates."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import bisect_nn


def nodes(model):
    """All but the Constants, with those in bodies and functions."""

    def walk(some):
        for node in some:
            if node.op_type != "Constant":
                yield node
            for attribute in node.attribute:
                yield from walk(attribute.g.node)

    found = list(walk(model.graph.node))
    called = [
        function for function in model.functions if any(node.op_type == function.name for node in found)
    ]
    return found + [node for function in called for node in walk(function.node)]


def ops(model):
    return [node.op_type for node in nodes(model)]


def feeders(model, node):
    return [other for other in nodes(model) if set(other.output) & set(node.input) - {""}]


def chain(*wanted):
    """A fault: nodes of these types, each reading the one before."""

    def ends(model, node, rest):
        return node.op_type == rest[-1] and (
            len(rest) == 1 or any(ends(model, up, rest[:-1]) for up in feeders(model, node))
        )

    return lambda model: any(ends(model, node, wanted) for node in nodes(model))


def shapes(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    declared = (*graph.input, *graph.value_info, *graph.output)
    found = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in declared}
    return found | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


class Reduced:
    """The result of one reduction. Every model that the fault was shown has passed onnx.checker."""

    def __init__(self, model, fault, folder, **options):
        self.shown = []

        def checked(candidate):
            onnx.checker.check_model(candidate, full_check=True)
            self.shown.append(candidate)
            return fault(candidate)

        options = {"explain": False, "workaround": False, **options}
        self.result = bisect_nn.reduce(model, checked, output=Path(tempfile.mkdtemp(dir=folder)), **options)
        self.model = onnx.load(self.result.model)
        self.inputs = dict(np.load(self.result.bundle / "inputs.npz"))
        self.ops = ops(self.model)

    def runs_until(self, count, fault):
        return next(
            at for at, model in enumerate(self.shown, 1) if len(nodes(model)) <= count and fault(model)
        )
