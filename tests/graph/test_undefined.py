"""Outputs that ONNX leaves open are not compared."""

import onnx
import pytest

from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model


@pytest.mark.parametrize(
    ("op", "indices", "updates", "defined"),
    [
        ("ScatterND", "int64[2,1] i = {0, 1}", "1, 2", True),
        ("ScatterND", "int64[2,1] i = {2, -1}", "1, 2", False),
        ("ScatterND", "int64[2,1] i = {1, 1}", "2, 2", True),
        ('ScatterND <reduction = "add">', "int64[2,1] i = {1, 1}", "1, 2", True),
        ("ScatterElements", "int64[2] i = {0, 2}", "1, 2", True),
        ("ScatterElements", "int64[2] i = {1, 1}", "1, 2", False),
    ],
)
def test_a_scatter_that_writes_two_values_to_one_place_has_no_expected_output(op, indices, updates, defined):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]> g (float[3] x) => (float[3] y)
        <{indices}, float[2] u = {{{updates}}}> {{ y = {op} (x, i, u) }}"""
    )
    with Workspace() as workspace:
        _, candidate = next(open_model(model, workspace, InputSpec(), print).candidates(False))
        assert list(candidate.expected_outputs()) == ["y"] * defined
