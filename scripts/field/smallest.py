"""The smallest known model of each case. The benchmark's `check` command runs them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from scripts.field.models import Sample, made_up
from scripts.field.subject import Subject


@dataclass(frozen=True)
class Smallest:
    opset: int
    graph: str
    """In ONNX's text format."""
    inputs: Sequence[Sample] = ()
    """Given only if the failure needs certain ones."""

    def model(self) -> onnx.ModelProto:
        return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {self.opset}]> g {self.graph}')

    def samples(self) -> Sequence[Sample]:
        return self.inputs or [made_up(self.model())]


_LAYER_NORM = Smallest(
    17,
    """(float[2,2,4] a, float[2,2,4] b) => (float[2,2,4] y) <float[1,1,4] g = {1,1,1,1}> {
        sum = Add(a, b)
        y = LayerNormalization(sum, g, g)
    }""",
)
_IF_OF_TWO_RANKS = Smallest(
    16,
    """(bool[1] c) => (float[?] y) {
        y = If(c) <then_branch = yes () => (float[1] a) <float[1] a = {1}> {},
                   else_branch = no () => (float[1,1] b) <float[1,1] b = {2}> {}>
    }""",
)

SMALLEST = {
    "cv_slice_flip": Smallest(
        11,
        """(float[1,1,2,2] x) => (float[1,1,2,2] y) <int64[1] back = {-1}, int64[1] end = {-9}, int64[1] w = {3}> {
            y = Slice(x, back, end, w, back)
        }""",
    ),
    "tract_slice_bcast": Smallest(
        13,
        """(float[1,3,2] x) => (float[1,2,2] y) <float[1,1,2] bias = {1,2}, int64[1] one = {1}, int64[1] end = {3}> {
            sum = Add(x, bias)
            y = Slice(sum, one, end, one)
        }""",
    ),
    "ort_loop_saved_ext": Smallest(
        13,
        """(int64 turns, bool start) => (float[?,1] y) {
            y = Loop(turns, start) <body = step (int64 i, bool go) => (bool go, float[1] w) <float[1] w = {1}> {}>
        }""",
    ),
    "ort_reuse_batch": Smallest(
        13,
        """(float[N,2] x) => (float[N,2] y) <float[1,2] mean, float[1,2] gain, float[1,2] scaled> {
            mean = ReduceMean <axes = [0]> (x)
            gain = Cos(mean)
            scaled = Mul(x, gain)
            y = Sin(scaled)
        }""",
    ),
    "onnxsim_tile_bloat": Smallest(
        13,
        """(float x) => (float[8192,8192] y) <float[1,1] w = {2}, int64[2] times = {8192,8192}> {
            tiled = Tile(w, times)
            y = Mul(tiled, x)
        }""",
    ),
    "ort_skipln_gamma": _LAYER_NORM,
    "ort_skipln_backend": _LAYER_NORM,
    "ort_scatternd_race": Smallest(
        16,
        """(float[4,16] sums, int64[51200,1] rows, float[51200,16] x) => (float[4,16] y) {
            y = ScatterND <reduction = "add"> (sums, rows, x)
        }""",
    ),
    "onnxscript_resize_hang": Smallest(
        18,
        """() => (float[1,64,99,99] y) <float[1,1,2,2] w = {1,2,3,4}, int64[4] size = {1,64,99,99}> {
            y = Resize <mode = "cubic"> (w, "", "", size)
        }""",
    ),
    "quant_hist_varshape": Smallest(
        13,
        "(float[rows,1] x) => (float[rows,1] y) <float[1,1] w = {1}> { y = MatMul(x, w) }",
        [{"x": np.ones((rows, 1), np.float32)} for rows in (1, 2)],
    ),
    "mnn_identity_state": Smallest(
        13, "(float[1,8] other, float[1,8] x) => (float[1,8] y) { y = Identity(x) }"
    ),
    "onnxsim_pad_maxpool": Smallest(
        13,
        """(float[1,1,1,1] x) => (float[1,1,1,1] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
            padded = Pad(x, pads)
            y = MaxPool <kernel_shape = [3,3]> (padded)
        }""",
        [{"x": np.full((1, 1, 1, 1), -1, np.float32)}],
    ),
    "tvm_cls": Smallest(11, "(float[1,1] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }"),
    "tvm_silero": Smallest(16, "(float[1,4] x, int64[4] pads) => (float[?,?] y) { y = Pad(x, pads) }"),
    "tvm_piper": Smallest(15, "(float[1] x) => (float[1] y) { y = RandomNormalLike(x) }"),
    "iree_cls": Smallest(
        11,
        "(float[1,1,1,1] x) => (float[1,1,1,1] y) <float[1] w = {1}> { y = BatchNormalization(x, w, w, w, w) }",
    ),
    "iree_minilm": Smallest(11, "(int64[1] x) => (int64[1,1] y) { y = Unsqueeze <axes = [1]> (x) }"),
    "iree_silero": _IF_OF_TWO_RANKS,
    "tract_cls_raw": Smallest(11, "(float[-1] x) => (float[-1] y) { y = Relu(x) }"),
    "tract_minilm": Smallest(
        11,
        """(int64[1,2] x) => (int64[1,1,1,2] y) <int64[batch_size,1,2] inner> {
            inner = Unsqueeze <axes = [1]> (x)
            y = Unsqueeze <axes = [1]> (inner)
        }""",
    ),
    "tract_piper": Smallest(
        15,
        """(int64 length) => (float[1] y) <int64 zero = {0}, int64 one = {1}> {
            steps = Range(zero, length, one)
            shape = Shape(steps)
            y = Cast <to = 1> (shape)
        }""",
    ),
    "nncase_rec": Smallest(
        12,
        """(float[1,40,360] x) => (float[1,40,3,8,15] y) <int64[1] kept = {0}, int64[4] rest = {40,3,8,15}> {
            shape = Concat <axis = 0> (kept, rest)
            y = Reshape(x, shape)
        }""",
    ),
    "nncase_silero": _IF_OF_TWO_RANKS,
    "onnx2tf_cls": Smallest(11, "(float[1,1,2,2] x) => (float[1,1,2,2] y) { y = HardSigmoid(x) }"),
    "opencv_minilm": Smallest(
        11,
        """() => (uint8[1,1,1] y)
            <int64[1,1] all = {0}, uint8[1,1] table = {0}, int64[1] start = {0}, int64[1] end = {16}> {
            positions = Slice(all, start, end)
            y = Gather(table, positions)
        }""",
    ),
    "opencv_silero": _IF_OF_TWO_RANKS,
    "opencv_piper": Smallest(15, "() => (float[0] y) <int64[1] shape = {0}> { y = ConstantOfShape(shape) }"),
}

# A failing model of this many nodes has been seen, but is too large to write down.
_SEEN = {"onnxslim_silero": 172}


def smallest_count(name: str) -> int | None:
    return len(Subject(SMALLEST[name].model(), {}).nodes) if name in SMALLEST else _SEEN.get(name)
