"""Every file in sample_models/, and the function that makes it."""

from collections.abc import Callable
from pathlib import Path

import onnx

from scripts.samples import demo, forum_snpe, forum_tidl

FOLDER = Path(__file__).resolve().parents[2] / "sample_models"

GENERATORS: dict[str, Callable[[], onnx.ModelProto]] = {
    "demo.onnx": demo.hybrid_classifier,
    "forum1_picodet.onnx": forum_snpe.picodet,
    "forum2_two_outputs.onnx": forum_tidl.two_outputs,
    "forum3_softmax.onnx": forum_snpe.anchor_ranker,
    "forum4_centernet.onnx": forum_tidl.centernet,
    "forum5_resnet.onnx": forum_tidl.resnet,
}
