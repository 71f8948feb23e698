"""Models for tests: a plain residual network, and seeded random graphs."""

import random

from scripts.samples.builder import Builder


def residual_network(blocks=8, middle=None, size=16):
    """`middle(net, x)` adds nodes half way."""
    net = Builder("residual")
    x = net.conv_bn(net.input("image", [1, 3, size, size]), 8, kernel=3)
    for block in range(blocks):
        if middle and block == blocks // 2:
            x = middle(net, x)
        with net.scope(f"block{block}"):
            x = net.relu(net.add(x, net.conv_bn(net.conv_bn(x, 8, kernel=3), 8, activation=None)))
    net.output(net.gemm(net.flatten(net.global_pool(x)), 10), "logits")
    return net.model()


def random_network(seed, steps=14):
    """Branches, several outputs, an output that is also read, splits and shape arithmetic."""
    pick = random.Random(seed)
    net = Builder("random", seed=seed)
    tensors = [net.input(f"x{number}", [1, 4, 6, 6]) for number in range(pick.randint(1, 2))]
    read = set()

    def through_shape(x):
        doubled = net.concat([x, x])
        return net.node("Slice", doubled, net.ints([0]), net.ints([4]), net.ints([1]))

    def split(x):
        return net.concat(net.multi("Split", 2, x, net.ints([1, 3]), axis=1)[::-1])

    def scaled_by_size(x):
        return net.node("Div", x, net.node("Cast", net.node("Size", x), to=1))

    steps_of_one = [
        *(lambda x, op=op: net.node(op, x) for op in ("Relu", "Tanh", "Sigmoid", "Neg", "Softmax")),
        lambda x: net.conv(x, 4, kernel=pick.choice([1, 3]), groups=pick.choice([1, 2, 4])),
        lambda x: net.pool(x, kernel=3, stride=1, pad=1),
        lambda x: net.transpose(x, 0, 1, 3, 2),
        lambda x: net.reshape(net.reshape(x, [1, 4, 36]), [1, 4, 6, 6]),
        lambda x: net.node("Clip", x, "", net.constant(0.5)),
        lambda x: net.linear(x, 6),
        net.batch_norm,
        through_shape,
        split,
        scaled_by_size,
    ]
    for _ in range(steps):
        operands = [pick.choice(tensors[-4:]), *[pick.choice(tensors)] * (pick.random() < 0.3)]
        read.update(operands)
        binary = pick.choice(["Add", "Mul", "Max"])
        tensors.append(
            net.node(binary, *operands) if operands[1:] else pick.choice(steps_of_one)(operands[0])
        )
    for tensor in tensors:
        if tensor.startswith("/") and (tensor not in read or pick.random() < 0.1):
            net.output(tensor)
    return net.model()
