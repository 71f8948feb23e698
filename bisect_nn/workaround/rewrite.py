"""Spell an op of the pattern in simpler ones."""

from collections.abc import Iterator, Sequence
from functools import partial

from bisect_nn.graph import walk
from bisect_nn.graph.pattern import Place
from bisect_nn.workaround.equivalents import EQUIVALENTS, Spelling
from bisect_nn.workaround.idea import Case, Idea
from bisect_nn.workaround.patch import Patch


def rewrites(case: Case) -> Iterator[Idea]:
    index = case.small.index
    for op in dict.fromkeys(index.nodes[at].op_type for at in index.units):
        if op in EQUIVALENTS:
            positions = [at for at in index.units if index.nodes[at].op_type == op]
            yield Idea("rewrite", f"write {op} in simpler ops", partial(_rewrite, op, positions))


def _rewrite(op: str, positions: Sequence[int], patch: Patch, place: Place) -> None:
    for at in (place[position] for position in positions if position in place):
        node = patch.index.nodes[at]
        if node.op_type != op or not walk.is_standard(node) or patch.index.writes[at] != (node.output[0],):
            continue
        if not patch.is_replaced(at) and (x := patch.value(node.input[0])) and x.dtype.kind == "f":
            spelling = Spelling(patch, node, x)
            EQUIVALENTS[op](spelling, node.input[0])
            spelling.nodes[-1].output[0] = node.output[0]
            patch.replace(at, spelling.nodes)
