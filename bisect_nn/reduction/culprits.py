"""The nodes of a reduced model, under the names that they have in the original."""

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import label
from bisect_nn.reduction.result import Culprit


def culprits_of(model: Candidate) -> list[Culprit]:
    back = model.renaming.backwards()
    return [
        Culprit(
            (back.nodes if node.name else back.tensors).get(label(node), label(node)),
            back.others.get(node.op_type, node.op_type),
        )
        for node in walk.live_nodes(model.proto)
        if not walk.is_constant(node)
    ]
