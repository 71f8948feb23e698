"""Constants, whether they are initializers, sparse initializers or `Constant` nodes."""

import numpy as np
from onnx import AttributeProto, ModelProto, SparseTensorProto, TensorProto, helper, numpy_helper

from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.values import Array, Value
from bisect_nn.graph.ir.weights import Weights

Holder = TensorProto | SparseTensorProto | AttributeProto


def holder_in(entry: AttributeProto) -> Holder:
    return (
        entry.t if entry.HasField("t") else entry.sparse_tensor if entry.HasField("sparse_tensor") else entry
    )


def holder_of(index: Index, name: str) -> Holder | None:
    if name not in index.constants:
        return None
    if name in index.initializers:
        return index.initializers[name]
    if name in index.sparse:
        return index.sparse[name]
    return next(map(holder_in, index.nodes[index.producer[name]].attribute), None)


def stub(holder: Holder) -> Value:
    """Type and shape, without reading a large tensor's data."""
    if isinstance(holder, AttributeProto):
        return Value.of(_listed(holder))
    data_type = holder.data_type if isinstance(holder, TensorProto) else holder.values.data_type
    return Value(helper.tensor_dtype_to_np_dtype(data_type), tuple(holder.dims), None)


def read(holder: Holder, weights: Weights) -> Array:
    if isinstance(holder, AttributeProto):
        return _listed(holder)
    if isinstance(holder, TensorProto):
        return weights.array(holder)
    values, indices = weights.array(holder.values), weights.array(holder.indices)
    dense = np.zeros(tuple(holder.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return dense


def write(holder: Holder, value: Value, weights: Weights) -> None:
    """Replace a constant's data, and keep the form in which the model holds it."""
    if isinstance(holder, TensorProto):
        holder.CopyFrom(weights.tensor(holder.name, value, like=holder))
    elif isinstance(holder, AttributeProto):
        holder.CopyFrom(helper.make_attribute(holder.name, value.array().tolist(), attr_type=holder.type))
    else:
        flat = value.array().ravel()
        indices = np.flatnonzero(flat) if flat.any() else np.zeros(1, np.int64)
        holder.dims[:] = value.shape
        # Sparse tensors are saved as they stand in the skeleton, so their data must stay in it.
        holder.values.CopyFrom(numpy_helper.from_array(flat[indices], holder.values.name))
        holder.indices.CopyFrom(numpy_helper.from_array(indices.astype(np.int64)))


def constant_stub(index: Index, name: str) -> Value | None:
    holder = holder_of(index, name)
    return None if holder is None else stub(holder)


def constant_value(index: Index, name: str, weights: Weights) -> Value | None:
    holder = holder_of(index, name)
    return None if holder is None else Value.of(read(holder, weights))


def sparse_as_nodes(model: ModelProto) -> ModelProto | None:
    """A copy with `Constant` nodes in place of its sparse initializers, or None if it has none.

    To an op both are dense tensors, but onnx's inference gives the initializer a type that no op takes.
    """
    if not any(graph.sparse_initializer for graph in walk.all_graphs(model)):
        return None
    copy = ModelProto.FromString(model.SerializeToString())
    for graph in list(walk.all_graphs(copy)):
        for sparse in graph.sparse_initializer:
            if all(value.name != sparse.values.name for value in graph.input):
                graph.node.insert(
                    0, helper.make_node("Constant", [], [sparse.values.name], sparse_value=sparse)
                )
        del graph.sparse_initializer[:]
    return copy


def _listed(entry: AttributeProto) -> Array:
    content = helper.get_attribute_value(entry)
    if entry.type in (AttributeProto.STRING, AttributeProto.STRINGS):
        return np.char.decode(np.array(content, bytes), errors="replace").astype(object)
    return np.array(
        content, np.int64 if entry.type in (AttributeProto.INT, AttributeProto.INTS) else np.float32
    )
