"""Rules that write an op, or a pattern of a few, in other terms.

A new rule is a decorated function in one of these files, and an example in `tests/repair/rule_examples.py`. The
rules for one op are tried in their order here.
"""

from bisect_nn.repair.rewrites import (
    activations,
    arithmetic,
    function_bodies,
    indexing,
    layouts,
    logic,
    pieces,
    products,
    recurrences,
    reductions,
    resizing,
    retyping,
    windows,
)

_OTHER_OPS = (
    activations,
    arithmetic,
    logic,
    indexing,
    reductions,
    products,
    recurrences,
    windows,
    resizing,
    function_bodies,
)

IN_OTHER_OPS = [rule for module in _OTHER_OPS for rule in module.RULES]
AROUND_THE_OP = [*retyping.RULES, *layouts.RULES, *pieces.RULES, *windows.WASTEFUL]
"""These keep the op, so they help where the toolchain has it and refuses only its types, ranks or sizes."""
RULES = {rule.name: rule for rule in (*IN_OTHER_OPS, *AROUND_THE_OP)}
