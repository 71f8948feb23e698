"""Only what a toolchain adds to the error of its precision is its bug."""

import numpy as np
import onnxruntime
import pytest

from bisect_nn.failure.events import OutputMismatch, Quantized
from tests.standins import half
from tests.support.candidates import parsed
from tests.support.precision_models import decoder, normal, quantized, rms_norm, with_an_outlier


def on_the_cpu(model, inputs):
    return {"y": onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]}


def test_an_overflow_is_named_with_its_tensor_and_size(judge):
    model, inputs = rms_norm()
    found = judge(model, inputs, half.run(model, inputs, {})).last(OutputMismatch)
    largest = float(np.square(300 * inputs["x"]).max())
    assert found.fault == "precision"
    assert f"float16 overflow in Pow 'square', whose tensor 'squares' reaches {largest:.3g}" in found.why


def test_a_nan_that_comes_of_an_overflow_is_one_too(judge):
    model = parsed("g (float[4] x) => (float[4] y) { e = Exp(x) s = ReduceSum(e) y = Div(e, s) }")
    inputs = {"x": np.float32([1, 2, 3, 15])}
    found = judge(model, inputs, half.run(model, inputs, {})).last(OutputMismatch)
    assert (found.kind, found.fault) == ("NaN", "precision")
    assert "overflow in Exp" in found.why
    assert (
        judge(model, {"x": normal(4)}, {"y": np.full(4, np.nan, "f4")}).last(OutputMismatch).fault
        == "toolchain"
    )


def test_a_mask_that_overflows_is_neither_a_cause_nor_an_excuse(judge):
    model, inputs = decoder()
    assert judge(model, inputs, half.run(model, inputs, {})).last(OutputMismatch) is None
    strict = judge(model, inputs, half.run(model, inputs, {}), min_sqnr=90).last(OutputMismatch)
    assert strict.fault == "precision" and "overflow" not in strict.why
    assert (
        judge(model, inputs, half.run(model, inputs, {"Softmax": 0.5})).last(OutputMismatch).fault
        == "toolchain"
    )


def test_quantization_noise_is_told_by_the_same_quantized_model_on_the_cpu(judge, tmp_path):
    model, samples = with_an_outlier()
    noisy, handed = on_the_cpu(quantized(model, samples, tmp_path), samples[0]), [Quantized("qdq.onnx")]
    worse = {"y": noisy["y"][..., ::-1]}

    def fault(outputs, events):
        return judge(model, samples[0], outputs, "int8", events, min_sqnr=40).last(OutputMismatch).fault

    assert [fault(noisy, handed), fault(worse, handed)] == ["precision", "toolchain"]
    assert fault(noisy, []) == fault(worse, []) == fault(noisy, [Quantized("missing.onnx")]) == "unknown"


def test_a_quantized_models_own_rounding_may_go_either_way(judge, tmp_path):
    model, samples = with_an_outlier()
    qdq = quantized(model, samples, tmp_path)
    nudged = on_the_cpu(qdq, {"x": samples[0]["x"] * np.float32(1.001)})
    assert judge(qdq, samples[0], nudged, "float32").last(OutputMismatch).fault == "precision"
    assert judge(qdq, samples[0], {"y": -nudged["y"]}, "float32").last(OutputMismatch).fault == "toolchain"


def test_in_float32_only_cancellation_excuses_an_error(judge):
    text = "g (float[64] x) => (float[64] y) <float k = {1e6}> { a = Exp(x) b = Log(a) c = Sub(b, x) y = Mul(c, k) }"
    inputs = {"x": 1 + normal(64) / 10}
    assert judge(text, inputs, {"y": np.zeros(64, "f4")}, "float32").last(OutputMismatch).fault == "precision"
    plain = "g (float[64] x) => (float[64] y) { y = Exp(x) }"
    assert (
        judge(plain, inputs, lambda right: {"y": right["y"] * 1.01}, "float32").last(OutputMismatch).fault
        == "toolchain"
    )


def test_float16_inside_a_branch_has_an_unknown_cause(judge):
    text = """g (float[4] x, bool c) => (float[4] y) {
        y = If <then_branch = t () => (float[4] a) { e = Exp(x) a = Log(e) },
                else_branch = f () => (float[4] b) { b = Neg(x) }> (c)
    }"""
    inputs = {"x": np.float32([1, 2, 3, 20]), "c": np.array(True)}
    assert judge(text, inputs, {"y": np.float32([1, 2, 3, 11])}).last(OutputMismatch).fault == "unknown"


@pytest.mark.parametrize("opset", [9, 10, 13, 21])
def test_float16_is_simulated_at_any_opset(judge, opset):
    model = parsed("g (float[4] x) => (float[4] y) { e = Exp(x) y = Log(e) }", opset)
    inputs = {"x": np.float32([1, 2, 3, 20])}
    assert (
        "overflow in Exp"
        in judge(model, inputs, {"y": np.float32([1, 2, 3, 11.09])}).last(OutputMismatch).why
    )
    assert judge(model, {"x": normal(4)}, {"y": -normal(4)}).last(OutputMismatch).fault == "toolchain"


def test_what_a_quantizer_leaves_in_float_may_overflow(judge, tmp_path):
    model, inputs = rms_norm()
    (tmp_path / "qdq.onnx").write_bytes(model.SerializeToString())
    seen = judge(model, inputs, half.run(model, inputs, {}), "int8", [Quantized("qdq.onnx")])
    assert seen.last(OutputMismatch).fault == "precision"
