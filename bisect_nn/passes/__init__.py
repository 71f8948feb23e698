"""The reduction passes, in order.

A pass is a function of the oracle. It starts from `oracle.best`, and offers candidates through
`oracle.asker` or `oracle.offer`. Every pass obeys these rules:

- It is deterministic. The same verdicts give the same probes, which is what makes resuming work.
- It never sees how a candidate is run, and keeps no result: the oracle adopts what still fails.
- It builds candidates with `cut` or `Edit.finish`, which return None in place of an invalid model.
- It may be stopped at any probe by BudgetSpent.
"""

from collections.abc import Callable

from bisect_nn.oracle import Oracle
from bisect_nn.passes.attributes import drop_attributes
from bisect_nn.passes.bodies import open_bodies
from bisect_nn.passes.bypass import bypass_nodes
from bisect_nn.passes.ends import trim_ends
from bisect_nn.passes.leaves import swap_inputs_and_constants
from bisect_nn.passes.leftovers import drop_calibration, drop_leftovers
from bisect_nn.passes.nodes import remove_nodes, remove_nodes_but_not_weights
from bisect_nn.passes.ports import drop_optional_inputs, drop_outputs
from bisect_nn.passes.sizes import shrink_sizes
from bisect_nn.passes.suspects import question_suspects

Pass = Callable[[Oracle], None]

FEWER_NODES: list[Pass] = [
    question_suspects,
    trim_ends,
    bypass_nodes,
    remove_nodes,
    remove_nodes_but_not_weights,
    open_bodies,
]
SMALLER_NODES: list[Pass] = [
    drop_calibration,
    drop_outputs,
    drop_optional_inputs,
    drop_attributes,
    shrink_sizes,
    drop_attributes,
    swap_inputs_and_constants,
    drop_leftovers,
]
FINAL_SWEEP: list[Pass] = [remove_nodes]
"""Run on the result as it is posted, so that no single node can be removed from that."""
