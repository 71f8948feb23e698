"""Networks shaped like those of three TIDL forum reports. Their faults are planted in the stand-in."""

import onnx

from scripts.samples.builder import Builder


def two_outputs() -> onnx.ModelProto:
    """Case 2: a residual network that also hands out its first feature map, which the second Conv reads."""
    net = Builder("two_outputs", opset=11, ir_version=6, seed=2)
    x = net.input("input", [1, 3, 64, 64])
    with net.scope("stem"):
        x = net.output(net.relu(net.conv(x, 8, kernel=3, stride=2)), "features")
    for stage, channels in enumerate([12, 16, 24]):
        with net.scope(f"stage{stage}"):
            x = net.conv_bn(x, channels, kernel=3, stride=2)
            for index in range(2):
                with net.scope(f"block{index}"):
                    inner = net.conv_bn(net.conv_bn(x, channels, kernel=3), channels, activation=None)
                    x = net.relu(net.add(x, inner))
    with net.scope("head"):
        net.output(net.gemm(net.flatten(net.global_pool(x)), 10), "logits")
    return net.model()


def _harmonic_block(net: Builder, x: str, layers: int, growth: int) -> str:
    """HarDNet's block: layer k reads layers k-1, k-2, k-4... for each power of two that divides k."""
    made = [x]
    for k in range(1, layers + 1):
        links = [made[k - 2**power] for power in range(k.bit_length()) if k % 2**power == 0]
        with net.scope(f"layer{k}"):
            joined = net.concat(links) if len(links) > 1 else links[0]
            made.append(net.relu(net.conv(joined, growth, kernel=3)))
    return made[-1]


def centernet(height: int = 480, width: int = 640) -> onnx.ModelProto:
    """Case 4: CenterNet on HarDNet. Only the first block works at half resolution, where memory peaks."""
    net = Builder("centernet_hardnet", opset=11, ir_version=6, seed=4)
    x = net.input("image", [1, 3, height, width])
    with net.scope("stem"):
        x = net.relu(net.conv(x, 8, kernel=3, stride=2))
    levels = []
    for index, (layers, growth) in enumerate([(2, 8), (4, 8), (4, 12), (4, 16)]):
        with net.scope(f"block{index}"):
            x = _harmonic_block(net, net.pool(x) if index else x, layers, growth)
            levels.append(x)
    for index, skip in enumerate([levels[2], levels[1]]):
        with net.scope(f"up{index}"):
            x = net.upsample(net.relu(net.conv(x, 8)))
            x = net.relu(net.conv(net.concat([x, skip]), 8, kernel=3))
    for name, channels in [("heatmap", 4), ("size", 2), ("offset", 2)]:
        with net.scope(name):
            head = net.conv(net.relu(net.conv(x, 8, kernel=3)), channels)
            net.output(net.node("Sigmoid", head) if name == "heatmap" else head, name)
    return net.model()


def _bottleneck(net: Builder, x: str, width: int, channels: int, stride: int) -> str:
    inner = net.relu(net.conv(net.relu(net.conv(x, width)), width, kernel=3, stride=stride))
    shortcut = x if stride == 1 and net.shape(x)[1] == channels else net.conv(x, channels, stride=stride)
    return net.relu(net.add(net.conv(inner, channels), shortcut))


def resnet() -> onnx.ModelProto:
    """Case 5: ResNet-50's sixteen bottlenecks, made thin, under three dense heads of 2,048 features."""
    net = Builder("resnet50_three_heads", opset=11, ir_version=7, seed=5)
    x = net.input("input.1", [1, 3, 96, 96])
    with net.scope("stem"):
        x = net.pool(net.relu(net.conv(x, 8, kernel=7, stride=2)), kernel=3, pad=1)
    for stage, (blocks, width) in enumerate([(3, 4), (4, 4), (6, 6), (3, 8)]):
        for index in range(blocks):
            with net.scope(f"layer{stage + 1}/{index}"):
                x = _bottleneck(net, x, width, 2 * width, stride=2 if stage and not index else 1)
    with net.scope("neck"):
        x = net.flatten(net.global_pool(net.relu(net.conv(x, 2048))))
    for name, classes in [("colour", 4), ("kind", 6), ("pose", 3)]:
        with net.scope(name):
            net.output(net.gemm(x, classes), name)
    return net.model()
