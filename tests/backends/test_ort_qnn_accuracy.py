"""Wrong numbers on Qualcomm's real HTP emulator that are no bug of it."""

import pytest
from onnx import helper

import bisect_nn
from bisect_nn import NoFailureError
from scripts.toolchains import python_for
from tests.backends.vendor_kit import reduce
from tests.support.precision_models import best_boxes, decoder, rms_norm, with_an_outlier

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def htp():
    return {"python": python_for("ort-qnn"), "options": {"soc_model": 57}}


@pytest.mark.parametrize(
    ("case", "backend", "options", "why"),
    [
        (best_boxes, "ort-qnn", {}, "does not fail.*tie in TopK"),
        (decoder, "ort-qnn", {}, "does not fail"),
        (decoder, "ort-qnn", {"rtol": 1e-4, "atol": 1e-4}, "The cause is the precision(?!.*overflow)"),
        (rms_norm, "ort-qnn", {}, "float16 overflow in Pow 'square', whose tensor 'squares' reaches"),
        (decoder, "ort-qnn-int8", {}, "The cause is the precision.*the same quantized model on the CPU"),
    ],
)
def test_no_ticket_is_written(htp, case, backend, options, why, tmp_path):
    model, inputs = case()
    with pytest.raises(NoFailureError, match=why):
        reduce(model, backend, tmp_path, inputs=inputs, compare=True, **htp, **options)
    assert not (tmp_path / "out/repro").exists()


def as_paddle_exports(model):
    """Its weights are in Constant nodes, and no node has a name."""
    graph = model.graph
    for tensor in graph.initializer:
        graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    del graph.initializer[:]
    for node in graph.node:
        node.ClearField("name")
    return model


@pytest.mark.parametrize("form", [lambda model: model, as_paddle_exports], ids=["plain", "paddle"])
def test_the_exclusions_that_are_found_reach_the_target(htp, form, tmp_path):
    model, samples = with_an_outlier()
    model = form(model)
    given = {"python": htp["python"], "calibration": samples, "min_sqnr": 24}
    report = bisect_nn.accuracy(
        model, "ort-qnn-int8", options=htp["options"], output=tmp_path / "out", **given
    )
    assert report.cause == "precision" and report.expected_sqnr_db == pytest.approx(report.sqnr_db, abs=2)
    found = report.widening
    assert found.layers <= 4 and report.runs <= 10 and len(found.held_out) == 1
    again = bisect_nn.run(model, "ort-qnn-int8", options={**htp["options"], **found.options}, **given)
    assert not again.failed and again.accuracy["y"].sqnr_db == found.sqnr_db
