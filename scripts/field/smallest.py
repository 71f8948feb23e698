"""The smallest known model of each case. The benchmark's `check` command runs them."""

from pathlib import Path

import numpy as np
import onnx

from scripts.field.case import Case
from scripts.field.models import Sample, made_up
from scripts.field.subject import Subject

_LAYER_NORM = """(float[2,2,4] a, float[2,2,4] b) => (float[2,2,4] y) <float[1,1,4] g = {1,1,1,1}> {
    sum = Add(a, b)
    y = LayerNormalization(sum, g, g)
}"""

# The opset, and the graph in ONNX's text format.
SMALLEST: dict[str, tuple[int, str]] = {
    "cv_slice_flip": (
        11,
        """(float[1,1,2,2] x) => (float[1,1,2,2] y)
        <int64[1] back = {-1}, int64[1] end = {-9}, int64[1] axis = {3}> { y = Slice(x, back, end, axis, back) }""",
    ),
    "tract_slice_bcast": (
        13,
        """(float[1,3,2] x) => (float[1,2,2] y)
        <float[1,1,2] bias = {1,2}, int64[1] one = {1}, int64[1] end = {3}> {
        sum = Add(x, bias)
        y = Slice(sum, one, end, one)
    }""",
    ),
    "ort_loop_saved_ext": (
        13,
        """(int64 turns, bool start) => (float[?,1] y) {
        y = Loop(turns, start) <body = step (int64 turn, bool go) => (bool go, float[1] w) <float[1] w = {1}> {}>
    }""",
    ),
    "ort_reuse_batch": (
        13,
        """(float[N,2] x) => (float[N,2] y) <float[1,2] mean, float[1,2] gain, float[1,2] scaled> {
        mean = ReduceMean <axes = [0]> (x)
        gain = Cos(mean)
        scaled = Mul(x, gain)
        y = Sin(scaled)
    }""",
    ),
    "onnxsim_tile_bloat": (
        13,
        """(float x) => (float[8192,8192] y)
        <float[1,1] w = {2}, int64[2] times = {8192,8192}> {
        tiled = Tile(w, times)
        y = Mul(tiled, x)
    }""",
    ),
    "ort_skipln_gamma": (17, _LAYER_NORM),
    "ort_skipln_backend": (17, _LAYER_NORM),
    "ort_scatternd_race": (
        16,
        """(float[4,16] sums, int64[25600,1] rows, float[25600,16] x) => (float[4,16] y) {
        y = ScatterND <reduction = "add"> (sums, rows, x)
    }""",
    ),
    "onnxscript_resize_hang": (
        18,
        """() => (float[1,64,99,99] y)
        <float[1,1,2,2] w = {1,2,3,4}, int64[4] size = {1,64,99,99}> {
        y = Resize <mode = "cubic"> (w, "", "", size)
    }""",
    ),
    "quant_hist_varshape": (
        13,
        """(float[rows,1] x) => (float[rows,1] y) <float[1,1] w = {1}> { y = MatMul(x, w) }""",
    ),
    "mnn_identity_state": (13, """(float[1,8] other, float[1,8] x) => (float[1,8] y) { y = Identity(x) }"""),
    "onnxsim_pad_maxpool": (
        13,
        """(float[1,1,1,1] x) => (float[1,1,1,1] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
        padded = Pad(x, pads)
        y = MaxPool <kernel_shape = [3,3]> (padded)
    }""",
    ),
    "tvm_cls": (11, "(float[1,1] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }"),
    "tvm_silero": (16, "(float[1,4] x, int64[4] pads) => (float[?,?] y) { y = Pad(x, pads) }"),
    "tvm_piper": (15, "(float[1] x) => (float[1] y) { y = RandomNormalLike(x) }"),
    "iree_cls": (
        11,
        "(float[1,1,1,1] x) => (float[1,1,1,1] y) <float[1] w = {1}> { y = BatchNormalization(x, w, w, w, w) }",
    ),
    "iree_minilm": (11, "(int64[1] x) => (int64[1,1] y) { y = Unsqueeze <axes = [1]> (x) }"),
    "tract_cls_raw": (11, "(float[-1] x) => (float[-1] y) { y = Relu(x) }"),
    "tract_minilm": (
        11,
        """(int64[1,2] x) => (int64[1,1,1,2] y) <int64[batch_size,1,2] inner> {
        inner = Unsqueeze <axes = [1]> (x)
        y = Unsqueeze <axes = [1]> (inner)
    }""",
    ),
    "tract_piper": (
        15,
        """(int64 length) => (float[1] y) <int64 zero = {0}, int64 one = {1}> {
        steps = Range(zero, length, one)
        shape = Shape(steps)
        y = Cast <to = 1> (shape)
    }""",
    ),
    "nncase_silero": (
        16,
        """(bool c) => (float y) { y = If(c) <
        then_branch = yes () => (float a) <float a = {1}> {}, else_branch = no () => (float b) <float b = {2}> {}>
    }""",
    ),
    "onnx2tf_cls": (11, "(float[1,1,2,2] x) => (float[1,1,2,2] y) { y = HardSigmoid(x) }"),
}


def smallest_count(name: str) -> int | None:
    return len(Subject(_parsed(name), {}).nodes) if name in SMALLEST else None


def write(case: Case, folder: Path) -> tuple[Path, list[Sample]]:
    """The smallest model as a file in `folder`, and samples with which it fails."""
    onnx.save(model := _parsed(case.name), folder / "smallest.onnx")
    samples = [made_up(model)]
    if case.name == "onnxsim_pad_maxpool":
        samples[0]["x"] *= -1
    if case.name == "quant_hist_varshape":
        samples.append({"x": np.ones((2, 1), np.float32)})
    return folder / "smallest.onnx", samples


def _parsed(name: str) -> onnx.ModelProto:
    opset, graph = SMALLEST[name]
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> smallest {graph}')
