"""The reduction passes, in order. A new pass is a file here and a line in one of these lists.

A pass is a function of a `Problem`. It starts from `problem.best`, and offers candidates through
`problem.asker` or `problem.offer`. Every pass obeys these rules:

- It is deterministic. The same verdicts give the same probes, which is what makes resuming work.
- It never sees how a candidate is run, and keeps no result: the problem adopts what still fails.
- It builds candidates with `cut` or `Edit.finish`, which return None in place of an invalid model.
- It may be stopped at any probe by BudgetSpent.
"""

from collections.abc import Callable

from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.attributes import drop_attributes
from bisect_nn.reduction.passes.bypass import bypass_nodes, join_ends
from bisect_nn.reduction.passes.calibration import drop_calibration
from bisect_nn.reduction.passes.group_testing import group_test_nodes
from bisect_nn.reduction.passes.inputs_and_constants import swap_inputs_and_constants
from bisect_nn.reduction.passes.named_nodes import trace_named_nodes
from bisect_nn.reduction.passes.nodes import remove_nodes, remove_nodes_but_not_weights
from bisect_nn.reduction.passes.optional_inputs import drop_optional_inputs
from bisect_nn.reduction.passes.outputs import drop_outputs
from bisect_nn.reduction.passes.prefix_and_suffix import bisect_prefix_and_suffix
from bisect_nn.reduction.passes.refused_nodes import isolate_refused_nodes
from bisect_nn.reduction.passes.shape_inputs import feed_shape_operands
from bisect_nn.reduction.passes.sizes import shrink_sizes
from bisect_nn.reduction.passes.subgraphs import lift_taken_branches, reduce_subgraphs
from bisect_nn.reduction.passes.unused import drop_unused

Pass = Callable[[Problem], None]

FINDING: list[Pass] = [
    isolate_refused_nodes,
    lift_taken_branches,
    trace_named_nodes,
    group_test_nodes,
    join_ends,
    bisect_prefix_and_suffix,
]
TRIMMING: list[Pass] = [
    bypass_nodes,
    feed_shape_operands,
    remove_nodes,
    remove_nodes_but_not_weights,
    reduce_subgraphs,
]
FEWER_NODES = [*FINDING, *TRIMMING]
FEWER_PARTS: list[Pass] = [drop_calibration, drop_outputs, drop_optional_inputs]
SMALLER_PARTS: list[Pass] = [
    drop_attributes,
    shrink_sizes,
    drop_attributes,
    swap_inputs_and_constants,
    drop_unused,
]
SMALLER_NODES = [*FEWER_PARTS, *SMALLER_PARTS]
PARTS_AND_REST: list[tuple[list[Pass], list[Pass]]] = [
    (FEWER_PARTS, SMALLER_PARTS),
    ([drop_attributes], [shrink_sizes, swap_inputs_and_constants, drop_unused]),
]
"""Passes that can show a part to be needed, each with the later passes that leave that part alone."""
FINAL_SWEEP: list[Pass] = [remove_nodes]
"""Run on the result as it is posted, so that no single node can be removed from that."""
