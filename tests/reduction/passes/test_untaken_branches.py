"""A branch that the sample does not take is not cut down to a model that is broken in itself."""

import onnx
import onnxruntime

from bisect_nn.failure import Classifier, Observation
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.reduction.passes.log_hints import hints_in
from tests.support.reducing import Reduced, ops

# The Squeeze cannot run on this input, and onnx.checker does not notice that the LSTM has no size.
MODEL = onnx.parser.parse_model(
    """<ir_version: 8, opset_import: ["": 17]> g (float[n,1,2] x) => (float[?,?,?] y)
    <bool no = {0}, float[1,4,2] w = {1,1,1,1,1,1,1,1}, float[1,4,1] r = {1,1,1,1}, int64[1] last = {2}> {
        y = If (no) <
            then_branch = unused () => (float[?,?,?] a) {
                s = Squeeze(x, last)  u = Unsqueeze(s, last)  c = Concat <axis = 2> (u, u)
                all, a = LSTM <hidden_size = 1> (c, w, r) },
            else_branch = used () => (float[?,?,?] b) { b = Relu(x) }>
    }"""
)


def test_the_result_loads_in_onnxruntime_and_says_if_it_cannot_run(tmp_path):
    def fails(model):
        return {"Squeeze", "LSTM"} <= {node.op_type for node in onnx_nodes(model.graph)}

    reduced = Reduced(MODEL, fails, tmp_path)
    onnxruntime.InferenceSession(reduced.model.SerializeToString())
    lifted = "If" not in ops(reduced.model)
    assert lifted == any("cannot run on its own inputs" in warning for warning in reduced.result.warnings)


def onnx_nodes(graph):
    for node in graph.node:
        yield node
        for entry in node.attribute:
            yield from onnx_nodes(entry.g)


def test_a_managed_stack_points_to_the_op_that_was_being_visited():
    log = (
        "Unhandled exception. System.InvalidOperationException: the expression has no type\n"
        "   at Npu.Expr.get_Shape()\n   at Npu.Importer.VisitTranspose(Node node)\n   at Npu.Importer.Visit(Node node)"
    )
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]> g (float[2,2] x) => (float[2,2] y, int64[2] s) {
            s = Shape(x)  t = Transpose(x)  y = Transpose(t) }"""
    )
    with Workspace() as workspace:
        index = open_model(model, workspace, InputSpec(), print).bare.index
    hints = hints_in(Classifier().classify(Observation(-6, log, 1.0)), index)
    assert (hints.visited, hints.op_types) == ({1}, {"Transpose"})
