"""The real OpenVINO, on its CPU device."""

import pytest

import bisect_nn
from bisect_nn import InputError, ToolchainError
from scripts.samples.builder import Builder
from scripts.samples.forum_tidl import two_outputs
from scripts.toolchains import python_for
from tests.backends.vendor_kit import bare_python, op_types, reduce, small_conv

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def python():
    return python_for("openvino")


def test_an_op_with_no_conversion_rule_reduces_to_one_node(python, tmp_path):
    net = Builder("determinant")
    x = net.input("x", [1, 3, 8, 8])
    for _ in range(4):
        x = net.conv_bn(x, 4, kernel=3)
    net.output(net.gemm(net.relu(net.node("Det", x)), 3), "y")
    result = reduce(net.model(), "openvino", tmp_path, python=python)
    assert op_types(result) == ["Det"]
    assert result.signature.stage == "read"
    assert "No conversion rule found for operations: Det" in result.failure


def test_outputs_match_the_reference_in_float32(python):
    assert not bisect_nn.run(two_outputs(), "openvino", python=python, compare=True).failed


def test_an_input_that_loses_its_name_is_still_fed(python):
    net = Builder("no_op")
    net.output(net.node("Dropout", net.input("a", [2, 3])), "y")
    net.output(net.relu(net.input("b", [4])), "z")
    assert not bisect_nn.run(net.model(), "openvino", python=python, compare=True).failed


def test_an_installed_telemetry_package_is_never_imported(python, tmp_path, monkeypatch):
    marker = tmp_path / "imported"
    (tmp_path / "openvino_telemetry.py").write_text(f"open({str(marker)!r}, 'w').close()\nraise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert not bisect_nn.run(small_conv(), "openvino", python=python).failed
    assert not marker.exists()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "NO_SUCH"}, ToolchainError, "sees no device NO_SUCH"),
        ({"device": "AUTO"}, InputError, "fall back to the CPU"),
        ({"NUM_STREEMS": 1}, ToolchainError, "Unsupported property NUM_STREEMS"),
    ],
)
def test_a_bad_option_is_not_blamed_on_the_model(python, options, error, message):
    with pytest.raises(error, match=message):
        bisect_nn.run(small_conv(), "openvino", python=python, options=options)


def test_a_missing_package_is_named(tmp_path):
    with pytest.raises(ToolchainError, match="pip install openvino"):
        bisect_nn.run(small_conv(), "openvino", python=bare_python(tmp_path))
