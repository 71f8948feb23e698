"""Turn small inputs into constants and large constants into inputs, where that makes a smaller model."""

from collections.abc import Collection

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.graph.ir.types import type_of
from bisect_nn.graph.ir.values import Folded, Value
from bisect_nn.oracle.problem import Problem
from bisect_nn.search import minimise

_SMALL, _LARGE = 128, 1024


def swap_inputs_and_constants(problem: Problem) -> None:
    base, index = problem.best, problem.best.index

    def size(name: str) -> int | None:
        value = base.reference.describe(name)
        return value.nbytes if isinstance(value, Value) else None

    # Each node keeps an operand that is not constant, or a toolchain would fold it away.
    first_reads = {next((n for n in index.reads[at] if n not in index.constants), "") for at in index.units}
    small = [name for name in index.inputs if name not in first_reads and 0 < (size(name) or 0) <= _SMALL]
    large = sorted(name for name in index.constants if (size(name) or 0) > _LARGE)
    # A constant that leads to a shape is not scrubbed, so no input of the user's may become one.
    structural = structural_tensors(base.proto)
    structural -= {name for name, datum in base.samples[0].items() if isinstance(datum, Folded)}
    names = [name for name in (*small, *large) if name in index.consumers and name not in structural]
    minimise(names, problem.asker(lambda keep: swapped(base, [name for name in names if name not in keep])))


def swapped(base: Candidate, names: Collection[str]) -> Candidate | None:
    edit = Edit(base)
    for name, value in base.reference.values(names).items():
        if not isinstance(value, Value):
            return None
        edit.remove_leaf(name)
        if name in base.index.inputs:
            edit.add_constant(name, value)
        else:
            edit.add_input(name, type_of(value), [value] * len(edit.samples))
    return edit.finish()
