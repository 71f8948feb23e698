"""The kinds of workaround, in the order to try them. The first idea that holds for the whole model wins.

A kind is a function that yields ideas, and runs nothing. Those that aim at the cause come before those
that change how the whole model is compiled or computed.
"""

from bisect_nn.workaround.barrier import barriers
from bisect_nn.workaround.deny_list import deny_lists
from bisect_nn.workaround.idea import Kind
from bisect_nn.workaround.options import option_ladders
from bisect_nn.workaround.outputs import shared_outputs
from bisect_nn.workaround.rewrite import rewrites

KINDS: list[Kind] = [shared_outputs, deny_lists, option_ladders, barriers, rewrites]
