"""Our own models of two failures reported on Qualcomm's SNPE forum. Neither is the reporter's network."""

import onnx

from scripts.samples.builder import Builder

NECK = 16


def picodet() -> onnx.ModelProto:
    """A PicoDet-like detector. Its one Conv with a single output channel feeds `scores` and not `boxes`."""
    net = Builder("picodet", opset=12, ir_version=7, seed=1)
    levels = _pyramid(net, net.input("image", [1, 3, 416, 416]), "HardSwish")
    boxes, scores = [], []
    for index, level in enumerate(levels):
        with net.scope(f"head.{index}"):
            tower = _separable(net, level, NECK, 1, "HardSwish")
            with net.scope("box"):
                boxes.append(_per_anchor(net, net.relu(net.conv(tower, 4))))
            with net.scope("score"):
                score = net.node("Sigmoid", net.conv(tower, 3))
                if level == levels[-1]:
                    quality = net.node("Sigmoid", net.conv(tower, 1))
                    score = net.node("Sqrt", net.node("Mul", score, quality))
                scores.append(_per_anchor(net, score))
    net.output(net.concat(boxes), "boxes")
    net.output(net.concat(scores), "scores")
    return net.model()


def anchor_ranker() -> onnx.ModelProto:
    """A single-object detector that ranks its 64x64 + 32x32 + 16x16 = 5,376 anchors with one Softmax."""
    net = Builder("anchor_ranker", opset=13, ir_version=7, seed=3)
    boxes, logits = [], []
    for index, level in enumerate(_pyramid(net, net.input("image", [1, 3, 512, 512]), "Relu")):
        with net.scope(f"head.{index}"):
            tower = _separable(net, level, NECK, 1, "Relu")
            boxes.append(_per_anchor(net, net.conv(tower, 4)))
            logits.append(net.flatten(net.conv(tower, 1, kernel=3)))
    with net.scope("rank"):
        weights = net.node("Softmax", net.concat(logits), axis=1)
        box = net.node("MatMul", net.reshape(weights, [1, 1, -1]), net.concat(boxes))
    net.output(box, "box")
    return net.model()


def _pyramid(net: Builder, image: str, activation: str) -> list[str]:
    """Features at strides 8, 16 and 32, merged from the top down."""
    with net.scope("stem"):
        x = net.conv_bn(image, 4, kernel=3, stride=2, activation=activation)
    stages = []
    for index, channels in enumerate([8, 16, 24, 32]):
        with net.scope(f"backbone.{index}"):
            x = _separable(net, x, channels, 2, activation)
            x = net.add(x, _separable(net, x, channels, 1, activation))
        stages.append(x)
    with net.scope("neck"):
        levels = [net.conv_bn(stage, NECK, activation=activation) for stage in stages[1:]]
        for index in (1, 0):
            levels[index] = net.add(levels[index], net.upsample(levels[index + 1]))
    return levels


def _separable(net: Builder, x: str, channels: int, stride: int, activation: str) -> str:
    width = net.shape(x)[1]
    x = net.conv_bn(x, width, kernel=3, stride=stride, groups=width, activation=activation)
    return net.conv_bn(x, channels, activation=activation)


def _per_anchor(net: Builder, x: str) -> str:
    return net.transpose(net.reshape(x, [1, net.shape(x)[1], -1]), 0, 2, 1)
