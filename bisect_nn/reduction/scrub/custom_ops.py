"""Tell the user's own ops from public ones. A domain does not, since a plugin may be put in any."""

from functools import cache

from onnx import NodeProto, defs

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk

OpId = tuple[str, str]
"""A domain and an op type."""

PUBLIC_DOMAINS = frozenset(
    "ai.onnx ai.onnx.ml ai.onnx.contrib ai.onnx.training ai.onnx.preview.training com.microsoft "
    "com.microsoft.nchwc com.microsoft.extensions com.ms.internal.nhwc org.pytorch.aten".split()
)


def op_id(node: NodeProto) -> OpId:
    return "" if walk.is_standard(node) else node.domain, node.op_type


def custom_ops(candidate: Candidate) -> set[OpId]:
    """The model's ops that neither ONNX nor onnxruntime defines, in any opset."""
    unknown = {op_id(node) for node in walk.all_nodes(candidate.proto)} - _onnx_ops()
    return unknown and unknown - candidate.workspace.evaluator.defined_ops


@cache
def _onnx_ops() -> frozenset[OpId]:
    return frozenset((schema.domain, schema.name) for schema in defs.get_all_schemas_with_history())
