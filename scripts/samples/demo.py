"""The demo: a convolution and attention classifier that onnxruntime crashes on while loading it."""

import onnx

from scripts.samples.builder import Builder

WIDTH, HEADS = 32, 4


def hybrid_classifier() -> onnx.ModelProto:
    net = Builder("hybrid_classifier")
    x = net.input("image", [1, 3, 64, 64])
    with net.scope("stem"):
        x = net.conv_bn(x, 8, kernel=3, stride=2, activation="SiLU")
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
        pooled = net.node("ReduceMean", net.layer_norm(x), axes=[1], keepdims=0)
        net.output(net.node("Softmax", net.gemm(pooled, 10)), "probabilities")
    return net.model()


def _inverted_residual(net: Builder, x: str, channels: int, stride: int) -> str:
    wide = 2 * net.shape(x)[1]
    y = net.conv_bn(x, wide, activation="SiLU")
    y = net.conv_bn(y, wide, kernel=3, stride=stride, groups=wide, activation="SiLU")
    gate = net.conv(net.relu(net.conv(net.global_pool(y), wide // 4)), wide)
    y = net.conv_bn(net.node("Mul", y, net.node("Sigmoid", gate)), channels, activation=None)
    return net.add(x, y) if net.shape(x) == net.shape(y) else y


def _encoder_layer(net: Builder, x: str, half_precision: bool) -> str:
    with net.scope("attention"):
        x = net.add(x, _attention(net, net.layer_norm(x), half_precision))
    with net.scope("mlp"):
        hidden = net.activation(net.linear(net.layer_norm(x), 2 * WIDTH), "GELU")
        return net.add(x, net.linear(hidden, WIDTH))


def _attention(net: Builder, x: str, half_precision: bool) -> str:
    tokens, depth = net.shape(x)[1], WIDTH // HEADS
    query, key, value = (net.reshape(net.linear(x, WIDTH), [tokens, HEADS, depth]) for _ in range(3))
    scores = net.node("MatMul", net.transpose(query, 1, 0, 2), net.transpose(key, 1, 2, 0))
    weights = net.node("Softmax", net.node("Mul", scores, net.constant(depth**-0.5)))
    if half_precision:
        # Values cached in float16 and widened for the product, as mixed-precision exports have them.
        # onnxruntime's MatMul-Transpose fusion dies on the Cast between the two.
        cached = net.node("Cast", value, to=onnx.TensorProto.FLOAT16)
        value = net.node("Cast", net.transpose(cached, 1, 0, 2), to=onnx.TensorProto.FLOAT)
    else:
        value = net.transpose(value, 1, 0, 2)
    mixed = net.transpose(net.node("MatMul", weights, value), 1, 0, 2)
    return net.linear(net.reshape(mixed, [1, tokens, WIDTH]), WIDTH)
