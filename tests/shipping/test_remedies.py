"""Each remedy for the whole model, from the failure to a file that onnxruntime runs."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from bisect_nn.failure.accuracy import measure
from bisect_nn.repair.remedies import simplifiers
from scripts.samples.builder import Builder
from tests.shipping.lacking import assert_same, fix, kinds, lacking, outputs
from tests.standins import half
from tests.support.candidates import declared, parsed
from tests.support.precision_models import normal, rms_norm
from tests.support.reducing import ops

pytestmark = pytest.mark.slow

SWITCHED = """g (float[n, 3] x, int64 rate) => (float[n, 3] y) <int64 usual = {16000}> {
    is_usual = Equal(rate, usual)
    y = If(is_usual) <then_branch = a () => (float[n, 3] t) { t = Sin(x) },
                      else_branch = b () => (float[n, 3] e) { e = Cos(x) }> }"""


def test_a_pinned_shape_is_said_to_narrow_the_model(tmp_path):
    def static_only(model):
        return any(dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim)

    model = parsed("g (float[n, 3] x) => (float[n, 3] y) { y = Sin(x) }")
    report = fix(model, static_only, tmp_path, input_shapes={"x": [5, 3]})
    assert [(step.kind, step.narrows) for step in report.steps] == [("pin", "it takes only x:5x3")]
    assert declared(onnx.load(report.model).graph) == {"x": [5, 3], "y": [5, 3]}


def test_folding_leaves_dynamic_shapes_dynamic(tmp_path):
    model = parsed(
        "g (float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, 2, 3}> { s = Sin(w)  y = Mul(x, s) }"
    )
    report = fix(model, lacking("Sin"), tmp_path, input_shapes={"x": [2, 3]})
    assert [(step.kind, step.narrows) for step in report.steps] == [("fold", "")]
    assert_same(model, report.model, {"x": normal(7, 3)})


def test_an_if_on_a_scalar_input_is_inlined_and_the_input_stays(tmp_path):
    model, feeds = parsed(SWITCHED), {"x": normal(2, 3), "rate": np.array(16000)}
    report = fix(model, lacking("If"), tmp_path, inputs=feeds)
    assert [(step.kind, step.narrows) for step in report.steps] == [("inline", "rate must be 16000")]
    assert_same(model, report.model, {**feeds, "x": normal(9, 3)})


def test_an_if_that_the_samples_take_both_ways_is_not_inlined(tmp_path):
    samples = [{"x": normal(2, 3), "rate": np.array(rate)} for rate in (16000, 8000)]
    report = fix(parsed(SWITCHED), lacking("If"), tmp_path, inputs=samples)
    assert not report.passes and "If" in ops(onnx.load(report.model))


def test_a_failure_in_a_local_function_is_reached(tmp_path):
    model = parsed("""g (float[2, 3] x) => (float[2, 3] y) { t = local.Block(x)  y = local.Block(t) }
        <domain: "local", opset_import: ["": 17]> Block (a) => (b) { s = Softsign(a)  b = Sin(s) }""")
    report = fix(model, lacking("Softsign"), tmp_path)
    assert (report.passes, kinds(report)) == (True, ["inline", "rewrite"])
    assert_same(model, report.model, {"x": normal(2, 3)})


def test_an_old_opset_is_raised(tmp_path):
    model = parsed("g (float[2, 3] x) => (float[1, 2, 3] y) { y = Unsqueeze<axes = [0]>(x) }", opset=11)
    report = fix(model, lambda model: model.opset_import[0].version < 13, tmp_path)
    assert [step.change for step in report.steps] == ["convert to opset 17"]
    assert_same(model, report.model, {"x": normal(2, 3)})


def with_batch_norm():
    net = Builder("normed")
    net.output(net.conv_bn(net.input("x", [1, 3, 8, 8]), 4, kernel=3), "y")
    return net.model()


def takes_only_conv_and_relu(model):
    return not set(ops(model)) <= {"Conv", "Relu"}


def test_a_simplifier_does_what_no_rule_can(tmp_path):
    report = fix(with_batch_norm(), takes_only_conv_and_relu, tmp_path)
    assert [step.change for step in report.steps] == ["simplify with onnxslim"]
    assert_same(with_batch_norm(), report.model, {"x": normal(1, 3, 8, 8)})


def test_a_simplifier_that_crashes_costs_only_its_turn(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(f"import os; open({str(tmp_path / 'ran')!r}, 'w'); os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(simplifiers, "TOOLS", ("crashing", "onnxslim"))
    assert fix(with_batch_norm(), takes_only_conv_and_relu, tmp_path).passes and (tmp_path / "ran").exists()


def test_noise_is_never_frozen_though_the_samples_would_not_show_it(tmp_path):
    model = parsed("""g (float[2, 3] x) => (float[2, 3] y) <float[3] like = {0, 0, 0}, float tiny = {1e-9}> {
        noise = RandomNormalLike(like)  faint = Mul(noise, tiny)  y = Add(x, faint) }""")
    assert not fix(model, lacking("RandomNormalLike"), tmp_path).passes


def framed():
    net = Builder("framed")
    x = net.conv(net.conv(net.node("Cos", net.input("x", [1, 3, 8, 8])), 8, kernel=3), 8, kernel=3)
    net.output(net.relu(x), "features")
    net.output(net.node("Neg", net.node("Sin", x)), 'o\'dd "$name"')
    return net.model()


def test_both_ends_move_to_the_cpu_only_if_allowed_and_the_script_joins_the_parts(tmp_path):
    model, toolchain, feeds = framed(), lacking("Sin", "Cos"), {"x": normal(1, 3, 8, 8)}
    assert not fix(model, toolchain, tmp_path).passes
    report = fix(model, toolchain, tmp_path, allow="split")
    parts = [ops(onnx.load(path)) for path in (report.split.before, report.model, report.split.after)]
    assert report.passes and parts == [["Cos"], ["Conv", "Conv", "Relu"], ["Sin", "Neg"]]
    np.savez(tmp_path / "in.npz", **feeds)
    subprocess.run([sys.executable, report.split.script, "in.npz", "out.npz"], cwd=tmp_path, check=True)
    got = np.load(tmp_path / "out.npz")
    for name, want in outputs(model, feeds).items():
        np.testing.assert_allclose(got[name], want, atol=1e-5)


def test_the_network_itself_is_never_split_off(tmp_path):
    net = Builder("middle")
    x = net.node("Sin", net.conv(net.input("x", [1, 8, 4, 4]), 8, kernel=3))
    net.output(net.conv(net.node("Sin", net.conv(x, 8, kernel=3)), 8, kernel=3), "y")
    assert not fix(net.model(), lacking("Sin"), tmp_path, allow="split").passes


def test_an_overflow_is_rescaled_only_if_allowed(tmp_path):
    model, feeds = rms_norm()
    setup = {"cmd": half.command(), "precision": "float16", "inputs": feeds}
    refused = fix(model, None, tmp_path, compare=True, **setup)
    assert not refused.passes and "float16 overflow in Pow" in refused.remaining
    report = fix(model, None, tmp_path, min_sqnr=50, bundles=True, **setup)
    assert (report.passes, kinds(report), report.bundles) == (True, ["rescale"], [])
    got = half.run(onnx.load(report.model), feeds, {})["y"]
    assert measure(outputs(model, feeds)["y"], got).sqnr_db >= 50


def test_an_approximation_is_held_to_the_target_and_its_error_is_stated(tmp_path):
    model = parsed("g (float[4, 16] x) => (float[4, 16] y) { y = Erf(x) }")
    assert not fix(model, lacking("Erf"), tmp_path).passes
    report = fix(model, lacking("Erf"), tmp_path, allow="precision")
    assert report.passes and "within an SQNR of" in report.checked
    assert not fix(model, None, tmp_path, cmd=half.command("Erf=2"), min_sqnr=120).passes
