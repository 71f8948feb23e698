"""Refuse a model that would compute a tensor past the limit, before any memory is spent on it."""

from onnx import ModelProto

from bisect_nn.errors import InputError
from bisect_nn.graph import limits
from bisect_nn.graph.ir.types import dtype_of, kind_of, shape_text, static_shape, type_of
from bisect_nn.graph.ir.values import Sample, Value
from bisect_nn.graph.reference.placeholders import inferred_types


def refuse_oversized(skeleton: bytes, sample: Sample) -> None:
    """Sizes come from shape inference on the sample's shapes. Declared ones are left out, as they may be stale."""
    model = ModelProto.FromString(skeleton)
    del model.graph.value_info[:]
    del model.graph.output[:]
    for declared in model.graph.input:
        if isinstance(given := sample.get(declared.name), Value) and kind_of(declared.type) == "tensor":
            declared.type.CopyFrom(type_of(given))
    for name, inferred in inferred_types(model).items():
        dtype, shape = dtype_of(inferred), static_shape(inferred)
        if dtype is not None and shape and Value(dtype, shape, None).nbytes > limits.MAX_ACTIVATION_BYTES:
            raise InputError(
                f"the model's tensor {name!r} would be {shape_text(shape)}, which is over the limit of "
                f"{limits.MAX_ACTIVATION_BYTES >> 30} GiB for one tensor. Use smaller inputs if it takes them."
            )
