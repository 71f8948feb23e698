"""A model's inputs and outputs in graph order, for toolchains that take them by position."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx


def feeds(model: str, inputs: str) -> dict[str, Any]:
    graph, given = onnx.load(model).graph, np.load(inputs)
    weights = {tensor.name for tensor in graph.initializer}
    return {info.name: given[info.name] for info in graph.input if info.name not in weights}


def output_names(model: str) -> list[str]:
    return [info.name for info in onnx.load(model).graph.output]


def save(model: str, outputs: str, arrays: Iterable[Any]) -> None:
    np.savez(outputs, **dict(zip(output_names(model), arrays, strict=False)))
