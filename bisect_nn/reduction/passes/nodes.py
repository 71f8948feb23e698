"""Remove nodes, in chunks and then one by one, until none can go."""

from bisect_nn.graph.edit.cut import cut
from bisect_nn.oracle.problem import Problem
from bisect_nn.search import first, minimise

_FEW = 5


def remove_nodes(problem: Problem) -> None:
    base = problem.best
    index = base.index
    units = index.units
    if len(units) <= _FEW:
        # The last goes first, and a node that only makes a constant is the likeliest to be innocent.
        units = sorted(units, key=lambda at: index.folded.issuperset(index.writes[at]))
    minimise(
        units, problem.asker(lambda keep: cut(base, keep)), chunk=1 if len(units) <= _FEW else len(units) // 2
    )


def remove_nodes_but_not_weights(problem: Problem) -> None:
    """IR 3 lists weights among the inputs, and a node may be needed only for what it adds to that list."""
    base, index = problem.best, problem.best.index
    listed = {value.name for value in index.graph.input} & index.constants
    if len(index.units) <= _FEW:
        readers = [at for at in index.units if not listed.isdisjoint(index.reads[at])]
        first(problem.asker(lambda at: cut(base, set(index.units) - {at}, spare=listed)), readers)
