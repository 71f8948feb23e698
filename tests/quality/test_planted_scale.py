"""A layer that is given a coarse scale in a real QDQ model ranks first."""

import random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import bisect_nn
from scripts.real_models import fetch
from scripts.samples.triggers import freeze
from tests.support.precision_models import quantized

pytestmark = pytest.mark.real
SHAPE = 1, 3, 32, 64


def text_like(seed):
    """Dark strokes on a light page, on which PP-OCR's detector responds."""
    page = np.ones(SHAPE, "f4")
    page[..., 10:22, 6:58] = np.kron(np.random.RandomState(seed).choice([-1, 1], (6, 26)), np.ones((2, 2)))
    return {"x": page}


def planted(qdq, seed):
    """The model with 2 bits in place of 8 for one convolution's result, and that convolution's name."""
    model = onnx.ModelProto.FromString(qdq.SerializeToString())
    graph = model.graph
    quantizers = {node.input[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    conv = random.Random(seed).choice(
        [n for n in graph.node if n.op_type == "Conv" and n.output[0] in quantizers]
    )
    scale = next(tensor for tensor in graph.initializer if tensor.name == quantizers[conv.output[0]].input[1])
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(64), scale.name))
    return model, conv.name


def test_it_does_for_19_of_20_seeds(tmp_path):
    qdq = quantized(
        freeze(onnx.load(fetch("ppocr_det")), {"x": SHAPE}), list(map(text_like, range(4))), tmp_path
    )
    missed = []
    for seed in range(20):
        model, name = planted(qdq, seed)
        report = bisect_nn.accuracy(model, inputs=text_like(0), max_runs=1, output=tmp_path / str(seed))
        missed += [] if name in report.layers[0].nodes else [(name, report.sqnr_db, report.layers[:3])]
    assert len(missed) <= 1, missed
