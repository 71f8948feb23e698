"""`accuracy` on a toolchain that hands over no quantized model."""

import pytest

import bisect_nn
from tests.support.precision_models import with_an_outlier

pytestmark = pytest.mark.slow


def test_the_layers_are_ranked_on_an_estimate_and_named_in_the_16_bit_list(install, tmp_path):
    sdk, (model, samples) = install("9.2"), with_an_outlier()
    model.ir_version, model.opset_import[0].version = 7, 11
    report = bisect_nn.accuracy(
        model, "tidl", python=sdk.python, inputs=samples[0], max_runs=2, output=tmp_path / "out"
    )
    assert report.expected_sqnr_db is None and "min-max quantization of nnbisect's own" in " ".join(
        report.notes
    )
    first = report.layers[0]
    assert first.op_type == "Mul" and first.toolchain_gain_db is not None
    result = next(node.output[0] for node in model.graph.node if node.name == first.nodes[0])
    assert result in repr(sdk.calls("session")[-2:])
