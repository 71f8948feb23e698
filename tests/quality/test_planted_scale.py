"""A layer that is given a coarse scale in a real QDQ model ranks first."""

import random

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import bisect_nn
from bisect_nn.failure.accuracy import measure
from scripts.real_models import fetch
from scripts.samples.triggers import freeze
from tests.support.precision_models import quantized

pytestmark = pytest.mark.real
SHAPE = 4, 3, 32, 64


def text_like(seed):
    strokes = np.random.RandomState(seed).uniform(-1, 1, (4, 1, 8, 16))
    return {"x": np.kron(strokes, np.ones((1, 3, 4, 4))).astype("f4")}


def outputs_of(model, samples):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.stack([session.run(None, sample)[0] for sample in samples])


def planted(qdq, seed, does_harm):
    """The model with 5 bits or fewer for one convolution's result, and that convolution's name.

    Some results hardly reach the output, so the scale is made coarser until it does harm.
    """
    quantizers = {node.input[0]: node for node in qdq.graph.node if node.op_type == "QuantizeLinear"}
    convs = [node for node in qdq.graph.node if node.op_type == "Conv" and node.output[0] in quantizers]
    for conv in random.Random(seed).sample(convs, len(convs)):
        model = onnx.ModelProto.FromString(qdq.SerializeToString())
        scale = next(
            one for one in model.graph.initializer if one.name == quantizers[conv.output[0]].input[1]
        )
        fine = numpy_helper.to_array(scale)
        for factor in (8, 16, 32, 64, 128):
            scale.CopyFrom(numpy_helper.from_array(fine * np.float32(factor), scale.name))
            if does_harm(model):
                return model, conv.name
    raise AssertionError("no layer does harm")


def missed_seeds(source, samples, folder):
    qdq, sample = quantized(source, samples, folder), samples[0]
    want = outputs_of(source, samples)
    usual = measure(want, outputs_of(qdq, samples)).sqnr_db
    for seed in range(20):
        model, name = planted(
            qdq, seed, lambda model: measure(want, outputs_of(model, samples)).sqnr_db < usual - 6
        )
        report = bisect_nn.accuracy(model, inputs=sample, max_runs=1, output=folder / str(seed))
        if name not in report.layers[0].nodes:
            yield (
                seed,
                name,
                [(layer.nodes[0], layer.gain_db, layer.alone_sqnr_db) for layer in report.layers[:3]],
            )


def test_it_does_for_19_of_20_seeds(tmp_path):
    source = freeze(onnx.load(fetch("ppocr_cls")), {"x": SHAPE})
    missed = list(missed_seeds(source, list(map(text_like, range(8))), tmp_path))
    assert len(missed) <= 1, missed
