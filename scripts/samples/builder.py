"""A small graph builder with seeded weights.

    net = Builder("tiny")
    x = net.input("image", [1, 3, 32, 32])
    with net.scope("stem"):
        x = net.conv_bn(x, 8, kernel=3, stride=2, activation="Relu")
    net.output(net.gemm(net.flatten(net.global_pool(x)), 10), "logits")
    model = net.model()

Tensors are plain names. The builder infers each one's type as it goes, so layers size their own weights.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper


class Builder:
    def __init__(self, name: str, *, opset: int = 17, ir_version: int = 8, seed: int = 0) -> None:
        self._name, self._opset, self._ir_version = name, opset, ir_version
        # The legacy generator is the one whose stream numpy promises never to change.
        self._random = np.random.RandomState(seed)
        self._graph = onnx.GraphProto(name=name)
        self._types: dict[str, onnx.TypeProto] = {}
        self._constants: dict[str, onnx.TensorProto] = {}
        self._scopes: list[str] = []
        self._taken: Counter[str] = Counter()

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Prefix names the way exporters do: /stage1/block0/Conv."""
        self._scopes.append(name)
        try:
            yield
        finally:
            self._scopes.pop()

    def shape(self, tensor: str) -> list[int]:
        return [dim.dim_value for dim in self._types[tensor].tensor_type.shape.dim]

    def input(self, name: str, shape: Sequence[int], dtype: int = onnx.TensorProto.FLOAT) -> str:
        info = helper.make_tensor_value_info(name, dtype, shape)
        self._graph.input.append(info)
        self._types[name] = info.type
        return name

    def output(self, tensor: str, name: str | None = None) -> str:
        """Make `tensor` a graph output, renamed if `name` is given. Returns the name to go on using."""
        name = name or tensor
        for node in self._graph.node:
            for names in (node.input, node.output):
                names[:] = [name if each == tensor else each for each in names]
        self._types[name] = self._types[tensor]
        self._graph.output.append(helper.make_value_info(name, self._types[name]))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32, label: str = "const") -> str:
        tensor = numpy_helper.from_array(np.asarray(value, dtype), self._fresh(label))
        self._graph.initializer.append(tensor)
        self._constants[tensor.name] = tensor
        self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        return tensor.name

    def ints(self, values: Sequence[int] | int, label: str = "ints") -> str:
        return self.constant(values, np.int64, label)

    def weight(
        self, shape: Sequence[int], *, spread: float = 0.1, centre: float = 0.0, label: str = "weight"
    ) -> str:
        return self.constant(centre + self._random.uniform(-spread, spread, tuple(shape)), label=label)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Any operator of the default domain with one output."""
        return self.multi(op, 1, *inputs, **attributes)[0]

    def multi(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Any operator of the default domain with `count` outputs."""
        name = self._fresh(op)
        outputs = [f"{name}_output_{index}" for index in range(count)]
        node = helper.make_node(op, inputs, outputs, name, **attributes)
        self._types.update(
            onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(op, self._opset),
                node,
                {"": onnx.TypeProto()} | {each: self._types[each] for each in inputs if each},
                {each: self._constants[each] for each in inputs if each in self._constants},
                opset_imports=[helper.make_opsetid("", self._opset)],
            )
        )
        self._graph.node.append(node)
        return outputs

    def conv(
        self, x: str, channels: int, kernel: int = 1, stride: int = 1, groups: int = 1, bias: bool = True
    ) -> str:
        """A 2-D convolution, padded so that only the stride changes the size."""
        shape = [channels, self.shape(x)[1] // groups, kernel, kernel]
        weights = [self.weight(shape, spread=math.sqrt(3 / math.prod(shape[1:])))]
        if bias:
            weights.append(self.weight([channels], label="bias"))
        return self.node(
            "Conv",
            x,
            *weights,
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
            group=groups,
        )

    def batch_norm(self, x: str) -> str:
        size = self.shape(x)[1:2]
        centres = {"gamma": 1.0, "beta": 0.0, "mean": 0.0, "variance": 1.0}
        weights = [self.weight(size, centre=centre, label=label) for label, centre in centres.items()]
        return self.node("BatchNormalization", x, *weights)

    def conv_bn(
        self,
        x: str,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        activation: str | None = "Relu",
    ) -> str:
        x = self.batch_norm(self.conv(x, channels, kernel, stride, groups, bias=False))
        return self.activation(x, activation) if activation else x

    def activation(self, x: str, kind: str = "Relu") -> str:
        """Any unary operator, or one that exporters spell out: SiLU, GELU, and HardSwish before opset 14."""
        if kind == "SiLU":
            return self.node("Mul", x, self.node("Sigmoid", x))
        if kind == "HardSwish" and self._opset < 14:
            return self.node("Mul", x, self.node("HardSigmoid", x, alpha=1 / 6))
        if kind == "GELU":
            erf = self.node("Erf", self.node("Div", x, self.constant(math.sqrt(2))))
            gated = self.node("Mul", x, self.node("Add", erf, self.constant(1)))
            return self.node("Mul", gated, self.constant(0.5))
        return self.node(kind, x)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def pool(self, x: str, kind: str = "MaxPool", kernel: int = 2, stride: int = 2, pad: int = 0) -> str:
        return self.node(kind, x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[pad] * 4)

    def global_pool(self, x: str) -> str:
        return self.node("GlobalAveragePool", x)

    def upsample(self, x: str, factor: int = 2) -> str:
        roi = "" if self._opset >= 13 else self.constant([], label="roi")
        return self.node("Resize", x, roi, self.constant([1, 1, factor, factor], label="scales"))

    def gemm(self, x: str, features: int) -> str:
        """A dense layer on a matrix, as PyTorch exports it (transB=1)."""
        width = self.shape(x)[1]
        weight = self.weight([features, width], spread=math.sqrt(3 / width))
        return self.node("Gemm", x, weight, self.weight([features], label="bias"), transB=1)

    def linear(self, x: str, features: int) -> str:
        """A dense layer on the last axis of any rank: MatMul and Add."""
        width = self.shape(x)[-1]
        product = self.node("MatMul", x, self.weight([width, features], spread=math.sqrt(3 / width)))
        return self.node("Add", product, self.weight([features], label="bias"))

    def layer_norm(self, x: str) -> str:
        size = self.shape(x)[-1:]
        gain, bias = self.weight(size, centre=1, label="gamma"), self.weight(size, label="beta")
        return self.node("LayerNormalization", x, gain, bias)

    def add(self, left: str, right: str) -> str:
        return self.node("Add", left, right)

    def concat(self, tensors: Sequence[str], axis: int = 1) -> str:
        return self.node("Concat", *tensors, axis=axis)

    def flatten(self, x: str) -> str:
        return self.node("Flatten", x)

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", x, self.ints(shape, "shape"))

    def transpose(self, x: str, *order: int) -> str:
        return self.node("Transpose", x, perm=order)

    def model(self) -> onnx.ModelProto:
        model = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", self._opset)],
            ir_version=self._ir_version,
            producer_name="nnbisect samples",
        )
        onnx.checker.check_model(model, full_check=True)
        return model

    def _fresh(self, label: str) -> str:
        name = "/".join(["", *self._scopes, label])
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name}_{self._taken[name] - 1}"
