"""The real MNN."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import bisect_nn
from bisect_nn import Kind, ToolchainError
from scripts.samples.builder import Builder
from scripts.samples.forum_tidl import resnet
from scripts.samples.triggers import bury
from scripts.toolchains import python_for
from tests.backends.vendor_kit import bare_python, chain, op_types, reduce, small_conv

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def python():
    return python_for("mnn")


def test_a_buried_converter_crash_reduces_to_one_node(python, tmp_path):
    result = reduce(bury("mnn_logsoftmax_segv", resnet()), "mnn", tmp_path, python=python)
    assert op_types(result) == ["LogSoftmax"]
    assert (result.signature.stage, result.signature.signal) == ("convert", "SIGSEGV")


def test_a_conversion_that_returns_without_a_file_is_a_null_build(python):
    result = bisect_nn.run(chain([2, 3], "Relu", "Hardmax"), "mnn", python=python)
    assert result.signature.kind is Kind.NULL_BUILD
    assert "These Op Not Support: ONNX::Hardmax" in result.summary


def test_a_run_that_returns_nothing_is_a_null_build(python):
    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["": 13]>'
        "g (float[2, 3] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    )
    inputs = {"x": np.ones([2, 3], np.float32), "shape": np.array([4, 5])}
    result = bisect_nn.run(model, "mnn", python=python, inputs=inputs)
    assert (result.signature.stage, result.signature.kind) == ("run", Kind.NULL_BUILD)


def test_outputs_come_back_in_onnx_layout_and_type(python):
    net = Builder("mixed", opset=13)
    features = net.output(net.conv(net.input("x", [1, 3, 6, 5]), 5), "features")
    net.output(net.node("ArgMax", features, axis=1), "classes")
    net.output(net.node("ReduceMean", features, keepdims=0), "mean")
    net.output(net.add(net.input("ids", [3], TensorProto.INT64), net.ints([1, 2, 3])), "next")
    assert not bisect_nn.run(net.model(), "mnn", python=python, compare=True).failed


def test_flags_reach_the_converter_and_the_users_program_gets_its_file(python):
    options = {"converter_args": "--saveExternalData"}
    result = bisect_nn.run(
        small_conv(), "mnn", python=python, options=options, run_cmd="ls {artifacts}.weight"
    )
    assert not result.failed, result.log


def test_the_quantizer_calibrates_on_the_users_samples(python):
    x = np.random.RandomState(0).uniform(-1, 1, [1, 3, 8, 8]).astype(np.float32)
    options = {"python": python, "inputs": {"x": x}, "compare": True}
    assert not bisect_nn.run(small_conv(), "mnn-int8", calibration={"x": x}, **options).failed
    narrow = bisect_nn.run(small_conv(), "mnn-int8", calibration={"x": x / 100}, **options)
    assert narrow.signature.kind is Kind.WRONG_NUMBERS


def test_the_modules_that_upload_are_never_imported(python, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    log = bisect_nn.run(small_conv(), "mnn-int8", python=python).log
    assert "MNN.expr" in log
    assert "MNN.tools" not in log and "aliyun" not in log


def test_a_missing_package_is_named(tmp_path):
    with pytest.raises(ToolchainError, match="pip install mnn"):
        bisect_nn.run(small_conv(), "mnn", python=bare_python(tmp_path))
