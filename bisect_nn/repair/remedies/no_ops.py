"""Put a no-op between two nodes of the pattern, which breaks a fusion or splits the graph."""

from collections.abc import Iterator, Mapping

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.index import label
from bisect_nn.repair.patch import NO_OPS, Patch
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.selection import positions_of
from bisect_nn.repair.step import Edited, Step

_SINGLES = 3


def insert_no_ops(case: Case) -> Iterator[Remedy]:
    if not case.pattern:
        return
    index = case.pattern.small.index
    edges = [(index.nodes[maker].op_type, at) for at in reversed(index.units) for maker in index.parents(at)]
    edges = list(dict.fromkeys(edges))
    choices = [(f"between {op} and {index.nodes[at].op_type}", [(op, at)]) for op, at in edges[:_SINGLES]]
    everywhere = [("on every edge of the pattern", edges)] if len(edges) > 1 else []
    for no_op in NO_OPS:
        for where, chosen in (*choices, *everywhere):
            step = Step("no-op", f"put a no-op {no_op} {where}", [no_op, *sorted({op for op, _ in chosen})])
            yield Remedy([step], [at for _, at in chosen], group=where)


def insert(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    """`how` is the no-op, and then the op types whose results it takes."""
    (no_op, *makers), patch, index = step.how, Patch(model), model.index
    for at in positions_of(model, step.nodes):
        node = patch.node(at)
        data = [slot for slot, name in enumerate(node.input) if name and name not in index.constants]
        made = [s for s in data if node.input[s] in index.producer]
        wanted = [slot for slot in made if index.nodes[index.producer[node.input[slot]]].op_type in makers]
        # Where the search bypassed nodes, the two are not neighbours in the whole model.
        for slot in wanted or made[:1]:
            if value := patch.value(name := node.input[slot]):
                node.input[slot] = patch.twin(name)
                patch.insert_before(at, patch.no_op(no_op, name, node.input[slot], value))
                patch.touched.append(label(node))
    return patch.finish()
