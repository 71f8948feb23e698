"""The real rknn-toolkit2, which is too large to install on every run: pytest -m optin."""

import numpy as np
import onnx
import pytest

import bisect_nn
from bisect_nn import InputError, Kind, ToolchainError
from scripts.samples.forum_tidl import two_outputs
from scripts.samples.triggers import bury
from scripts.toolchains import python_for
from tests.backends.vendor_kit import bare_python, chain, op_types, reduce, small_conv

pytestmark = pytest.mark.slow

optin = pytest.mark.optin


@pytest.fixture(scope="module")
def python():
    return python_for("rknn")


@optin
def test_a_buried_abort_in_the_compiler_reduces_to_one_node(python, tmp_path):
    model = bury("rknn_maxpool3d_abort", two_outputs())
    result = reduce(model, "rknn", tmp_path, python=python)
    assert op_types(result) == ["MaxPool"]
    assert (result.signature.stage, result.signature.signal) == ("build", "SIGABRT")
    assert "std::out_of_range" in result.failure


@optin
def test_the_simulator_matches_the_reference(python):
    options = {"target_platform": "rk3566", "optimization_level": 2}
    assert not bisect_nn.run(two_outputs(), "rknn", python=python, options=options, compare=True).failed


@optin
def test_the_table_of_layers_says_what_is_on_the_cpu(python):
    result = bisect_nn.run(
        chain([1, 4, 8, 8], "Relu", "Sin", "Sigmoid"), "rknn", python=python, require_offload="all"
    )
    assert (result.offload.total - result.offload.nodes, result.offload.partitions) == (1, 2)
    assert (result.signature.kind, [node.op_type for node in result.offload.cpu]) == (Kind.FALLBACK, ["Sin"])


@optin
def test_the_quantizer_calibrates_on_the_users_samples(python):
    x = np.random.RandomState(0).uniform(-1, 1, [1, 3, 8, 8]).astype(np.float32)
    options = {"python": python, "inputs": {"x": x}, "compare": True}
    assert not bisect_nn.run(small_conv(), "rknn-int8", calibration={"x": x}, **options).failed
    narrow = bisect_nn.run(small_conv(), "rknn-int8", calibration={"x": x / 100}, **options)
    assert narrow.signature.kind is Kind.WRONG_NUMBERS


@optin
def test_outputs_are_not_compared_when_the_simulator_drops_one(python):
    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["": 13]>'
        "g (float[1, 3, 4, 4] x) => (int64[4] shape, float[1, 3, 4, 4] y) { shape = Shape(x) y = Relu(x) }"
    )
    with pytest.raises(ToolchainError, match="no verdict"):
        bisect_nn.run(model, "rknn", python=python, compare=True)


@optin
@pytest.mark.parametrize("options", [{"target_platform": "rk0"}, {"optimisation_level": 1}])
def test_a_bad_option_is_a_usage_error(python, options):
    with pytest.raises(InputError, match=next(iter(options))):
        bisect_nn.run(small_conv(), "rknn", python=python, options=options)


def test_a_missing_package_is_named(tmp_path):
    with pytest.raises(ToolchainError, match="pip install rknn-toolkit2"):
        bisect_nn.run(small_conv(), "rknn", python=bare_python(tmp_path))
