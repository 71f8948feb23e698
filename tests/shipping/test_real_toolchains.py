"""Models that `fix` gets through MNN and Qualcomm's HTP, each checked by running that toolchain directly."""

import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import bisect_nn
from bisect_nn.failure.accuracy import measure
from scripts.toolchains import python_for
from tests.shipping.lacking import fix, kinds, outputs
from tests.support.candidates import parsed
from tests.support.precision_models import normal, rms_norm, with_an_outlier
from tests.support.reducing import ops

pytestmark = pytest.mark.real

ON_HTP, ON_MNN = Path(__file__).with_name("on_htp.py"), Path(__file__).with_name("on_mnn.py")


@pytest.fixture(scope="module")
def htp():
    return {"python": python_for("ort-qnn"), "options": {"soc_model": 57}}


def directly(words, model, feeds, folder, *options):
    np.savez(folder / "in.npz", **feeds)
    subprocess.run(
        [*words, model, "in.npz", "out.npz", *options], cwd=folder, check=True, capture_output=True
    )
    return dict(np.load(folder / "out.npz"))


def on_htp(model, feeds, folder):
    return directly([python_for("ort-qnn"), ON_HTP], model, feeds, folder, "soc_model=57")


def test_mnn_lacks_two_ops_and_both_are_rewritten(tmp_path):
    text = """g (float[1, 4, 8] x) => (float[1, 4, 8] y) <float zero = {0}> {
        m = Mish(x)  p = Softmax(m)  bad = IsNaN(p)  y = Where(bad, zero, p) }"""
    model, feeds, python = parsed(text, opset=18), {"x": normal(1, 4, 8)}, python_for("mnn")
    del model.opset_import[1:]
    report = fix(model, "mnn", tmp_path, python=python, inputs=feeds, compare=True)
    assert report.passes and not {"Mish", "IsNaN"} & set(ops(onnx.load(report.model)))
    got = directly([python, ON_MNN], report.model, feeds, tmp_path, "y")
    np.testing.assert_allclose(got["y"], outputs(model, feeds)["y"], atol=1e-3)


def test_a_dynamic_model_with_bool_logic_is_fully_offloaded(htp, tmp_path):
    model = parsed("""g (float[n, 8] a, float[n, 8] b) => (float[n, 8] y) <float zero = {0}> {
        p = Less(a, zero)  q = Less(b, zero)  e = Equal(p, q)  f = Cast<to = 1>(e)  y = Mul(f, a) }""")
    feeds = {"a": normal(2, 8), "b": normal(2, 8, seed=1)}
    report = fix(model, "ort-qnn", tmp_path, inputs=feeds, require_offload="all", **htp)
    assert (report.passes, kinds(report), report.offload.cpu) == (True, ["pin", "rewrite"], [])
    np.testing.assert_allclose(
        on_htp(report.model, feeds, tmp_path)["y"], outputs(model, feeds)["y"], atol=1e-2
    )


def test_nms_moves_to_the_cpu_and_the_script_joins_it_to_the_htp(htp, tmp_path):
    model = parsed("""g (float[1, 6, 4] raw, float[1, 1, 6] logits) => (int64[k, 3] kept)
        <int64[1] most = {4}, float[1] overlap = {0.3}, float[1] least = {0.4}> {
            boxes = Sigmoid(raw)  scores = Sigmoid(logits)
            kept = NonMaxSuppression(boxes, scores, most, overlap, least) }""")
    feeds = {"raw": normal(1, 6, 4), "logits": normal(1, 1, 6, seed=1)}
    report = fix(model, "ort-qnn", tmp_path, inputs=feeds, require_offload="all", allow="split", **htp)
    assert report.passes and ops(onnx.load(report.split.after)) == ["NonMaxSuppression"]
    run = runpy.run_path(report.split.script)["run"]
    got = run(feeds, lambda given: on_htp(report.model, given, tmp_path))
    np.testing.assert_array_equal(got["kept"], outputs(model, feeds)["kept"])


def test_an_overflow_in_float16_is_rescaled(htp, tmp_path):
    model, feeds = rms_norm()
    report = fix(model, "ort-qnn", tmp_path, inputs=feeds, min_sqnr=40, **htp)
    assert report.passes and "rescale" in kinds(report)
    assert measure(outputs(model, feeds)["y"], on_htp(report.model, feeds, tmp_path)["y"]).sqnr_db >= 40


def test_an_int8_model_gets_wider_layers(htp, tmp_path):
    model, samples = with_an_outlier()
    given = {"python": htp["python"], "inputs": samples, "calibration": samples, "min_sqnr": 24}
    report = fix(model, "ort-qnn-int8", tmp_path, options=htp["options"], **given)
    assert report.passes and "wider layers" in kinds(report)
    assert 0 < len(report.options["nodes_to_exclude"].split(",")) < len(model.graph.node) / 2
    assert not bisect_nn.run(report.model, "ort-qnn-int8", options=report.options, **given).failed
