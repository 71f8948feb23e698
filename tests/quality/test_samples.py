"""The sample models and the real triggers are what their scripts and descriptions say."""

import numpy as np
import onnx
import onnxruntime
import pytest

from scripts.benchmark.view import View, ints
from scripts.samples.catalogue import FOLDER, GENERATORS
from scripts.samples.triggers import TRIGGERS, bury, standalone
from tests.quality.reducing import operators


def test_the_folder_holds_what_the_script_generates():
    stored = {path.name: path.read_bytes() for path in FOLDER.glob("*.onnx")}
    generated = {name: generate().SerializeToString() for name, generate in GENERATORS.items()}
    stale = [name for name in stored.keys() | generated.keys() if stored.get(name) != generated.get(name)]
    assert not stale, "run python -m scripts.samples"


@pytest.mark.parametrize("name", GENERATORS)
def test_a_sample_is_a_real_sized_network_in_a_small_file(name):
    assert len(operators(FOLDER / name)) >= (200 if name == "demo.onnx" else 50)
    assert (FOLDER / name).stat().st_size < 500_000
    assert f"`{name}`" in (FOLDER / "README.md").read_text()


def test_the_detector_has_one_single_channel_conv_and_only_the_scores_need_it():
    model = onnx.shape_inference.infer_shapes(onnx.load(FOLDER / "forum1_picodet.onnx"))
    view = View(FOLDER / "forum1_picodet.onnx")
    [conv] = [node for node in view.all("Conv") if view.shape(node.output[0])[1] == 1]
    assert ints(conv, "kernel_shape") == [1, 1]
    parts = {name: onnx.utils.Extractor(model).extract_model(["image"], [name]) for name in view.outputs}
    assert [name for name, part in parts.items() if conv in part.graph.node] == ["scores"]


def test_the_ranker_has_one_softmax_over_all_its_anchors():
    view = View(FOLDER / "forum3_softmax.onnx")
    assert [view.shape(node.input[0]) for node in view.all("Softmax")] == [[1, 5376]]


@pytest.mark.parametrize("name", TRIGGERS)
def test_a_trigger_is_buried_whole_in_a_valid_model(name):
    model = bury(name, onnx.load(FOLDER / "forum3_softmax.onnx"))
    onnx.checker.check_model(model, full_check=True)
    added = " ".join(node.op_type for node in model.graph.node if node.name.startswith("/side/"))
    assert " ".join(node.op_type for node in standalone(name).graph.node) in added


def test_the_host_s_outputs_depend_on_a_buried_trigger():
    host = onnx.load(FOLDER / "forum1_picodet.onnx")
    feeds = {"image": np.ones((1, 3, 416, 416), np.float32)}
    before, after = (
        onnxruntime.InferenceSession(model.SerializeToString()).run(["boxes"], feeds)[0]
        for model in (host, bury("qnn_avgpool_wrong", host))
    )
    assert not np.allclose(before, after, atol=1e-3)
