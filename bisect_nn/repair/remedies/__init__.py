"""The remedies, in the order to try them. The first that holds for the whole model wins.

A new remedy is a file here and an entry in `STRATEGIES`. A strategy is a function that proposes remedies for
a case, and runs nothing. Those that aim at the cause come before those that change how the whole model is
compiled or computed.
"""

from bisect_nn.repair.remedies.declared_shapes import drop_value_info
from bisect_nn.repair.remedies.deny_lists import deny_lists
from bisect_nn.repair.remedies.no_ops import insert_no_ops
from bisect_nn.repair.remedies.op_rewrites import rewrites
from bisect_nn.repair.remedies.options import option_ladders
from bisect_nn.repair.remedies.shared_outputs import shared_outputs
from bisect_nn.repair.remedy import Strategy

STRATEGIES: list[Strategy] = [
    drop_value_info,
    shared_outputs,
    deny_lists,
    option_ladders,
    insert_no_ops,
    rewrites,
]
