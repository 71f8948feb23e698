"""`nnbisect accuracy` on QDQ models in real onnxruntime, and on a stand-in in float16."""

import json
from html.parser import HTMLParser

import numpy as np
import onnx
import onnxruntime
import pytest

import bisect_nn
from bisect_nn import InputError
from bisect_nn.failure.accuracy import measure
from tests.backends.vendor_kit import nnbisect, small_conv
from tests.standins import half
from tests.support.precision_models import decoder, quantized, rms_norm, with_an_outlier

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outlier")
    model, samples = with_an_outlier()
    quantized(model, samples, folder)
    return folder / "qdq.onnx", folder / "float.onnx", samples


def directly(model, source, sample):
    want, got = (onnxruntime.InferenceSession(path).run(None, sample)[0] for path in (source, model))
    return measure(want, got).sqnr_db


def test_a_qdq_models_worst_layer_is_found_and_widened(outlier, tmp_path):
    qdq, source, samples = outlier
    report = bisect_nn.accuracy(qdq, float_model=source, inputs=samples, min_sqnr=24, output=tmp_path / "out")
    assert (report.passes, report.cause) == (False, "precision")
    assert report.sqnr_db == pytest.approx(directly(qdq, source, samples[0]), abs=0.1)
    assert report.expected_sqnr_db == pytest.approx(report.sqnr_db, abs=1)
    first = report.layers[0]
    assert first.op_type == "Mul" and first.gain_db > 5 and first.toolchain_gain_db > 5
    assert [layer.gain_db for layer in report.layers] == sorted(
        (one.gain_db for one in report.layers), reverse=True
    )
    found = report.widening
    assert first.nodes[0] in found.nodes and found.layers <= 4 and found.finished
    assert directly(found.model, source, samples[0]) == pytest.approx(found.sqnr_db, abs=0.1)
    assert found.sqnr_db >= 24
    [check] = found.held_out
    assert (check.sample, check.sqnr_db) == (
        3,
        pytest.approx(directly(found.model, source, samples[2]), abs=0.1),
    )
    assert report.runs <= 10


def test_without_its_float_model_a_qdq_model_is_held_to_its_unrounded_self(outlier, tmp_path):
    qdq, _, samples = outlier
    report = bisect_nn.accuracy(qdq, inputs=samples[0], min_cosine=0.999, output=tmp_path / "out")
    assert report.layers[0].op_type == "Mul" and "--float-model" in " ".join(report.notes)
    assert set(report.layers[0].nodes) <= {node.name for node in onnx.load(qdq).graph.node}
    assert report.widening.cosine >= 0.999
    onnx.checker.check_model(report.widening.model, full_check=True)


def test_an_analysis_that_runs_out_goes_on_where_it_stopped(outlier, tmp_path):
    qdq, source, samples = outlier
    options = {"float_model": source, "inputs": samples[0], "min_sqnr": 24}
    whole = bisect_nn.accuracy(qdq, output=tmp_path / "whole", **options)
    starts = [
        bisect_nn.accuracy(qdq, output=tmp_path / "parts", max_runs=2, **options)
        for _ in range(whole.runs - 1)
    ]
    assert "the budget ran out" in " ".join(starts[0].notes)
    assert not (starts[0].widening and starts[0].widening.finished and whole.trials[1:])
    assert (starts[-1].layers, starts[-1].widening.nodes) == (whole.layers, whole.widening.nodes)


def test_a_target_out_of_reach_gives_no_set(outlier, tmp_path):
    qdq, source, samples = outlier
    report = bisect_nn.accuracy(
        qdq, float_model=source, inputs=samples[0], min_sqnr=199, output=tmp_path / "out"
    )
    assert report.widening is None and "no set of wider layers was found" in " ".join(report.notes)
    assert not (tmp_path / "out/widened").exists()


def test_the_command_names_an_overflow_and_keeps_names_as_text_in_its_page(tmp_path):
    model, inputs = rms_norm()
    model.graph.node[1].name = name = "</svg><script>alert(1)</script>\x1b[2J"
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **inputs)
    words = ["accuracy", "model.onnx", "--inputs", "x.npz", "--cmd", half.command(), "--precision", "float16"]
    done = nnbisect(*words, "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["cause"], report["overflow"]["tensor"]) == (1, "precision", "squares")
    assert report["layers"][0]["nodes"] == [name, "mean", "eps"] and report["layers"][0]["gain_db"] > 40
    assert report["sqnr_db"] < 10 and report["expected_sqnr_db"] < 10
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := (tmp_path / report["page"]).read_text())
    assert (
        "script" not in tags
        and tags.count("rect") == report["layer_count"]
        and "http" not in page.replace("http-equiv", "")
    )
    shown = nnbisect(*words, cwd=tmp_path).stdout
    assert "float16 overflow in Pow" in shown and "\x1b" not in shown


@pytest.mark.parametrize(("bugs", "cause"), [((), "none"), (["Relu=0.5"], "toolchain")])
def test_a_toolchain_is_held_to_what_float16_gives(bugs, cause, tmp_path):
    model, inputs = decoder()
    report = bisect_nn.accuracy(
        model, cmd=half.command(*bugs), precision="float16", inputs=inputs, output=tmp_path / "o"
    )
    assert (report.cause, report.passes, report.overflow) == (cause, not bugs, None)
    assert report.expected_sqnr_db > 50 and (report.sqnr_db > 50) == (not bugs)


def test_a_later_sample_that_fails_decides(tmp_path):
    model, inputs = rms_norm()
    samples = [{"x": inputs["x"] / 100}, {"x": inputs["x"] / 50}, inputs]
    report = bisect_nn.accuracy(
        model, cmd=half.command(), precision="float16", inputs=samples, output=tmp_path / "o"
    )
    assert not report.passes and report.overflow.op_type == "Pow"


def test_float32_has_no_layer_to_rank_and_a_crash_has_no_numbers(tmp_path):
    report = bisect_nn.accuracy(small_conv(), output=tmp_path / "fine")
    assert report.passes and report.sqnr_db > 100 and not report.layers
    crash = (
        "sh -c 'grep -q Pow $0 && kill -SEGV $$; exec "
        + half.command().replace("{model}", "$0")
        + "' {model}"
    )
    report = bisect_nn.accuracy(rms_norm()[0], cmd=crash, output=tmp_path / "crash")
    assert (report.passes, report.sqnr_db, report.cause) == (False, None, "toolchain")
    assert "SIGSEGV" in report.summary and "SIGSEGV" in report.page.read_text()


def test_bad_input_is_refused(outlier, tmp_path):
    with pytest.raises(InputError, match="--float-model has the inputs"):
        bisect_nn.accuracy(
            outlier[0], float_model=onnx.compose.add_prefix(small_conv(), "other"), output=tmp_path / "o"
        )
    with pytest.raises(InputError, match="a function hands back no outputs"):
        bisect_nn.accuracy(small_conv(), lambda model: True, output=tmp_path / "o")
    with pytest.raises(InputError, match="inside the output folder"):
        bisect_nn.accuracy(small_conv(), float_model=outlier[1], output=outlier[1].parent)


def test_a_model_whose_output_stays_quantized_is_ranked_too(outlier, tmp_path):
    model = onnx.load(outlier[0])
    last = model.graph.node.pop()
    model.graph.output[0].name, model.graph.output[0].type.tensor_type.elem_type = (
        last.input[0],
        onnx.TensorProto.UINT8,
    )
    report = bisect_nn.accuracy(model, inputs=outlier[2][0], max_runs=1, output=tmp_path / "out")
    assert report.layers[0].op_type == "Mul"
