"""The demo: a convolution and attention classifier that onnxruntime crashes on while loading it.

The crash is hidden if a later fusion of the same optimisation level also changes the graph. That is why the
network has no SiLU, GELU, LayerNormalization after an Add, or scalar factor beside a MatMul.
"""

import onnx

from scripts.samples.builder import Builder

WIDTH, HEADS = 32, 4


def hybrid_classifier() -> onnx.ModelProto:
    net = Builder("hybrid_classifier")
    x = net.input("image", [1, 3, 64, 64])
    with net.scope("stem"):
        x = net.conv_bn(x, 8, kernel=3, stride=2, activation="HardSwish")
    for index, (channels, stride) in enumerate([(8, 1), (16, 2), (16, 1), (24, 2), (24, 1), (WIDTH, 2)]):
        with net.scope(f"features.{index}"):
            x = _inverted_residual(net, x, channels, stride)
    with net.scope("tokens"):
        x = net.transpose(net.reshape(x, [1, WIDTH, -1]), 0, 2, 1)
        x = net.add(x, net.weight(net.shape(x), label="position"))
    for index in range(4):
        with net.scope(f"encoder.{index}"):
            x = _encoder_layer(net, x, half_precision=index == 1)
    with net.scope("head"):
        pooled = net.node("ReduceMean", _rms_norm(net, x), axes=[1], keepdims=0)
        net.output(net.node("Softmax", net.gemm(pooled, 10)), "probabilities")
    return net.model()


def _inverted_residual(net: Builder, x: str, channels: int, stride: int) -> str:
    wide = 2 * net.shape(x)[1]
    y = net.conv_bn(x, wide, activation="HardSwish")
    y = net.conv_bn(y, wide, kernel=3, stride=stride, groups=wide, activation="HardSwish")
    gate = net.conv(net.relu(net.conv(net.global_pool(y), wide // 4)), wide)
    y = net.conv_bn(net.node("Mul", y, net.node("Sigmoid", gate)), channels, activation=None)
    return net.add(x, y) if net.shape(x) == net.shape(y) else y


def _encoder_layer(net: Builder, x: str, half_precision: bool) -> str:
    with net.scope("attention"):
        x = net.add(x, _attention(net, _rms_norm(net, x), half_precision))
    with net.scope("mlp"):
        hidden = net.activation(net.linear(_rms_norm(net, x), 2 * WIDTH), "HardSwish")
        return net.add(x, net.linear(hidden, WIDTH))


def _attention(net: Builder, x: str, half_precision: bool) -> str:
    tokens, depth = net.shape(x)[1], WIDTH // HEADS
    query, key, value = (net.reshape(net.linear(x, WIDTH), [1, tokens, HEADS, depth]) for _ in range(3))
    scores = net.node("MatMul", net.transpose(query, 0, 2, 1, 3), net.transpose(key, 0, 2, 3, 1))
    weights = net.node("Softmax", scores)
    mixed = net.node("MatMul", weights, net.transpose(value, 0, 2, 1, 3))
    # Sequence first, as PyTorch's MultiheadAttention has it.
    mixed = net.reshape(net.transpose(mixed, 2, 0, 1, 3), [tokens, 1, WIDTH])
    if half_precision:
        # What a mixed-precision export leaves behind: a float16 result, widened for the next product.
        # onnxruntime dies as it tries to fuse the Transpose into the MatMul across the Cast.
        mixed = net.node("Cast", mixed, to=onnx.TensorProto.FLOAT16)
        mixed = net.node("Cast", net.transpose(mixed, 1, 0, 2), to=onnx.TensorProto.FLOAT)
    else:
        mixed = net.transpose(mixed, 1, 0, 2)
    return net.node("MatMul", mixed, net.weight([WIDTH, WIDTH], label="projection"))


def _rms_norm(net: Builder, x: str) -> str:
    with net.scope("norm"):
        mean_square = net.node("ReduceMean", net.node("Pow", x, net.constant(2)), axes=[-1])
        root = net.node("Sqrt", net.add(mean_square, net.constant(1e-6)))
        return net.node("Mul", net.node("Div", x, root), net.weight([WIDTH], centre=1, label="gain"))
