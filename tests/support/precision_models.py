"""Small models whose numbers go wrong in low precision, and onnxruntime's quantizer for them."""

import numpy as np
import onnx

from scripts.samples.builder import Builder
from tests.support.candidates import parsed

RMS_NORM = """g (float[1, 4, 8] x) => (float[1, 4, 8] y) <float two = {2}, float eps = {1e-6}, float k = {300}> {
    [scale] scaled = Mul(x, k)
    [square] squares = Pow(scaled, two)
    [mean] mean = ReduceMean <axes = [-1]> (squares)
    [eps] padded = Add(mean, eps)
    [root] root = Sqrt(padded)
    [divide] y = Div(scaled, root)
}"""


def normal(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape).astype("f4")


def rms_norm():
    return parsed(RMS_NORM), {"x": 3 * normal(1, 4, 8)}


def best_boxes():
    """A detector's end, with a second and a third score that float16 cannot tell apart."""
    model = parsed("""g (float[1, 16] logits, float[1, 16] boxes)
        => (float[1, 4] scores, int64[1, 4] at, float[1, 4] best)
        <int64[1] k = {4}> {
            all = Sigmoid(logits)
            scores, at = TopK(all, k)
            best = GatherElements <axis = 1> (boxes, at)
        }""")
    logits = np.linspace(-3, 0, 16, dtype="f4")[None]
    logits[0, [1, 9, 5, 12]] = 2, 1.5, 1.50002, 1
    return model, {"logits": logits, "boxes": 10 * np.arange(1, 17, dtype="f4")[None]}


def decoder(blocks=2, tokens=16, width=64):
    """Its causal mask holds the least float32, as PyTorch's exports do."""
    net = Builder("decoder")
    x = net.input("x", [1, tokens, width])
    mask = net.constant(np.triu(np.full((tokens, tokens), np.finfo("f4").min), 1))
    for block in range(blocks):
        with net.scope(f"block{block}"):
            normed = net.layer_norm(x)
            query, key, value = (net.linear(normed, width) for _ in range(3))
            scores = net.node(
                "Mul", net.node("MatMul", query, net.transpose(key, 0, 2, 1)), net.constant(width**-0.5)
            )
            x = net.add(x, net.node("MatMul", net.node("Softmax", net.add(scores, mask)), value))
            x = net.add(x, net.linear(net.relu(net.linear(net.layer_norm(x), 2 * width)), width))
    net.output(net.layer_norm(x), "y")
    return net.model(), {"x": normal(1, tokens, width)}


def with_an_outlier(depth=6, at=3):
    """A chain of layers. One channel of one layer is so large that 8 bits leave little for the others."""
    net = Builder("outlier")
    x = net.input("x", [1, 8, 8, 8])
    gains = np.float32([60, *[1] * 7]).reshape(1, 8, 1, 1)
    for number in range(depth):
        with net.scope(f"layer{number}"):
            x = net.relu(net.conv(x, 8, kernel=3))
            if number == at:
                x = net.node("Mul", net.node("Mul", x, net.constant(gains)), net.constant(1 / gains))
    net.output(x, "y")
    return net.model(), [{"x": normal(1, 8, 8, 8, seed=seed)} for seed in range(3)]


def quantized(model, samples, folder):
    from onnxruntime import quantization

    class Reader:
        left = iter(samples)

        def get_next(self):
            return next(self.left, None)

    onnx.save(model, folder / "float.onnx")
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        folder / "float.onnx", folder / "qdq.onnx", Reader(), activation_type=unsigned
    )
    return onnx.load(folder / "qdq.onnx")
