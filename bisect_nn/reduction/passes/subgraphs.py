"""Reduce the subgraphs of If, Loop and Scan nodes, and local functions."""

from collections.abc import Iterator

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.control_flow import Lift, subgraphs_of, taken_branch
from bisect_nn.graph.edit.subgraph_cut import Path, SubgraphCut, paths_below
from bisect_nn.graph.ir import walk
from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.group_testing import search_groups
from bisect_nn.reduction.passes.node_groups import NodeGroups
from bisect_nn.search import first, minimise

_FEW = 4


def lift_taken_branches(problem: Problem) -> None:
    """Where most of a model is inside branches, cuts of the main graph gain little, so lift those taken first.

    The Ifs go at every depth at once. If the failure needs one of them, only the outermost go.
    """
    base = problem.best
    branching = [node for node in base.index.nodes if node.op_type == "If"]
    inside = sum(not walk.is_constant(node) for node in walk.nested(branching)) - len(branching)
    if inside > max(base.node_count / 2, _FEW):
        levels = list(_flattened(base))
        problem.offer([*levels[1:][-1:], *levels[:1]])


def _flattened(model: Candidate) -> Iterator[Candidate]:
    """The model with one, two... levels of Ifs replaced by the branches that its sample takes."""
    while True:
        before = model
        for names in [
            before.index.writes[at] for at in before.index.units if before.index.nodes[at].op_type == "If"
        ]:
            at = model.index.producer.get(names[0]) if names else None
            if at is not None and (which := taken_branch(model, at)) is not None:
                model = Lift(model, at, which).finish() or model
        if model is before:
            return
        yield model


def reduce_subgraphs(problem: Problem) -> None:
    """Lift out at most one subgraph, so that the other passes can start over on its nodes."""
    base = problem.best
    bodies = [
        (at, which)
        for at in base.index.units
        for which in range(len(subgraphs_of(base.proto, base.index.nodes[at])))
    ]
    # The branch that the sample takes comes first, as only there are the values real.
    bodies.sort(key=lambda body: taken_branch(base, body[0]) not in (None, body[1]))
    lifted = (Lift(base, *body).finish() or Lift(base, *body, as_declared=False).finish() for body in bodies)
    if not problem.offer(lifted):
        for path in paths_below(base.proto, ()):
            _cut_inside(problem, path)


def _cut_inside(problem: Problem, path: Path) -> None:
    """Reduce a subgraph whose holder is needed, and then the subgraphs that are left in it."""
    inside = SubgraphCut.at_path(problem.best, path)
    units = inside.index.units
    if units and not problem.offer([inside.keep([])]):
        if len(units) > _FEW:
            units = search_groups(problem, NodeGroups(inside.index), inside.describe, inside.keep)
        minimise(units, problem.asker(inside.keep), chunk=1 if len(units) <= _FEW else len(units) // 2)
    inside, below = SubgraphCut.at_path(problem.best, path), paths_below(problem.best.proto, path)
    if first(problem.asker(lambda inner: inside.with_branch(*inner[-1])), below):
        _cut_inside(problem, path)
        return
    for inner in below:
        _cut_inside(problem, inner)
