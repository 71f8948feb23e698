"""Make inputs of computed shapes, for faults that need a shape operand that is not a constant."""

from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.oracle.problem import Problem


def feed_shape_operands(problem: Problem) -> None:
    """Cut off the arithmetic on constants and shapes that is left, since folding it has lost the failure."""
    base, index = problem.best, problem.best.index
    shapes = structural_tensors(base.proto) & index.folded
    arithmetic = {at for at in index.units if shapes.issuperset(index.writes[at])}
    if arithmetic:
        rest = set(index.units) - arithmetic
        problem.offer(cut(base, rest, fold=fold) for fold in (True, False))
