"""The words of a model, besides its node and tensor names, that a toolchain may repeat in its log."""

from bisect_nn.failure.statements import Vocabulary
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.types import innermost


def vocabulary_of(model: Candidate) -> Vocabulary:
    """Its op types, and the names of its graphs and dimensions."""
    op_types = frozenset(node.op_type for node in walk.all_nodes(model.proto))
    names = set()
    for graph in walk.all_graphs(model.proto):
        names.add(graph.name)
        for value in (*graph.input, *graph.output, *graph.value_info):
            names.update(dim.dim_param for dim in innermost(value.type).tensor_type.shape.dim)
    return Vocabulary(frozenset(name for name in names - op_types if any(map(str.isalnum, name))), op_types)
