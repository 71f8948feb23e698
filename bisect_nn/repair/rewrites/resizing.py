"""Resize, which toolchains take in few of its many forms."""

import numpy as np
from onnx import TensorProto, helper

from bisect_nn.graph.ir.values import Array, Value
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.repair.rewrites.builder import ANY, Rewrite, Rules, Unfit, require

RULES = Rules()
_LONGEST_AXIS = 1024
_TIMEOUT = 60


def _is_plain(op: Rewrite) -> bool:
    """Whether the sizes alone say which values go where, but for the attributes of the interpolation."""
    crops = op.setting("coordinate_transformation_mode") == b"tf_crop_and_resize"
    return op.opset >= 11 and not crops and op.setting("keep_aspect_ratio_policy", b"stretch") == b"stretch"


@RULES.add("Resize", "with scales in place of sizes", ANY)
def resize_by_scales(op: Rewrite, x: str) -> str:
    require(op.operand(3) and _is_plain(op))
    old, new = np.array(op.shape(x), np.float32), np.array(op.result_shape, np.float32)
    scales = new / old
    # A size is rounded down, so a scale must not fall short by its last bit.
    scales = np.where(scales.astype(float) * old < new, np.nextafter(scales, np.float32(np.inf)), scales)
    settings = {entry.name: op.setting(entry.name) for entry in op.node.attribute if entry.name != "axes"}
    region = "" if op.opset >= 13 else op.constant([], np.float32)
    return op("Resize", x, region, op.constant(scales, np.float32), **settings)


def _matrix(op: Rewrite, x: str, axis: int) -> Array:
    """What the Resize does along one axis, read from what the reference makes of an identity matrix."""
    old, new, axes = op.shape(x)[axis], op.result_shape[axis], op.setting("axes") or range(op.rank(x))
    require(max(old, new) <= _LONGEST_AXIS)
    settings = {entry.name: op.setting(entry.name) for entry in op.node.attribute if entry.name != "axes"}
    scales, sizes = np.zeros(0, np.float32), np.array([old, 1, 1, new])
    if not op.operand(3):
        given = dict(zip((one % op.rank(x) for one in axes), op.array(op.operand(2)), strict=True))
        scales = np.array([1, 1, 1, given[axis]], np.float32)
    feeds = {"x": np.eye(old, dtype=np.float32)[:, None, None], "roi": scales[:0], "scales": scales}
    feeds |= {"sizes": sizes} if op.operand(3) else {}
    # From opset 13 on, what is not used must be left out.
    feeds = {name: array for name, array in feeds.items() if array.size or op.opset < 13}
    operands = [
        name if name in feeds else "" for name in ("x", "roi", "scales", "sizes")[: 3 + bool(op.operand(3))]
    ]
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    graph = helper.make_graph(
        [helper.make_node("Resize", operands, ["y"], **settings)],
        "resize",
        [helper.make_tensor_value_info(name, types[name], array.shape) for name, array in feeds.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", op.opset)])
    sample = {name: Value.of(array) for name, array in feeds.items()}
    try:
        found = op.patch.model.workspace.evaluator.run(model, sample, ["y"], _TIMEOUT).values["y"]
    except EvaluationError:
        raise Unfit from None
    assert isinstance(found, Value)
    return found.array()[:, 0, 0]


def _resized_axes(op: Rewrite, x: str) -> list[int]:
    require(_is_plain(op))
    return [axis for axis, size in enumerate(op.shape(x)) if size != op.result_shape[axis]]


@RULES.add("Resize", "as Gather", ANY)
def resize_as_gather(op: Rewrite, x: str) -> str:
    require(op.setting("mode", b"nearest") == b"nearest")
    result = x
    for axis in _resized_axes(op, x):
        result = op("Gather", result, op.ints(_matrix(op, x, axis).argmax(0)), axis=axis)
    return result


@RULES.add("Resize", "as MatMul", cost="more multiplications")
def resize_as_matmul(op: Rewrite, x: str) -> str:
    result = x
    for axis in _resized_axes(op, x):
        order = list(range(op.rank(x)))
        order[axis], order[-1] = order[-1], order[axis]
        product = op("MatMul", op.transpose(result, order), op.constant(_matrix(op, x, axis)))
        result = op.transpose(product, order)
    return result
