"""Remove nodes, in chunks and then one by one, until none can go."""

from bisect_nn.graph.cut import cut
from bisect_nn.oracle import Oracle
from bisect_nn.search import minimise

_FEW = 4


def remove_nodes(oracle: Oracle) -> None:
    base = oracle.best
    units = base.index.units
    minimise(
        units, oracle.asker(lambda keep: cut(base, keep)), chunk=1 if len(units) <= _FEW else len(units) // 2
    )
