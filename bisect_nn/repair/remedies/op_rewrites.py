"""Rewrite an op of the pattern by one of the rules."""

from collections.abc import Iterator, Mapping, Sequence

from bisect_nn.graph.candidate import Candidate
from bisect_nn.repair import rewrites
from bisect_nn.repair.patch import Patch
from bisect_nn.repair.remedy import PRECISION, Case, Remedy
from bisect_nn.repair.rewrites.builder import Rule
from bisect_nn.repair.selection import positions_of
from bisect_nn.repair.step import Edited, Step


def in_other_ops(case: Case) -> Iterator[Remedy]:
    return _remedies(
        case, [rule for rule in rewrites.IN_OTHER_OPS if not (rule.approximates or rule.narrows)]
    )


def around_the_op(case: Case) -> Iterator[Remedy]:
    return _remedies(case, [rule for rule in rewrites.AROUND_THE_OP if not rule.approximates])


def at_a_price(case: Case) -> Iterator[Remedy]:
    """The rules that narrow what the model accepts, and if that is allowed, those that change its numbers."""
    narrowing = [rule for rule in rewrites.IN_OTHER_OPS if rule.narrows and not rule.approximates]
    inexact = [rule for rule in rewrites.RULES.values() if rule.approximates and PRECISION in case.allow]
    return _remedies(case, [*narrowing, *inexact])


def _remedies(case: Case, rules: Sequence[Rule]) -> Iterator[Remedy]:
    if not case.pattern:
        return
    index = case.pattern.small.index
    ops = dict.fromkeys(index.nodes[at].op_type for at in reversed(index.units))
    for op in sorted(ops, key=lambda op: op not in case.outcome.evidence):
        positions = [at for at in index.units if index.nodes[at].op_type == op]
        for rule in (rule for rule in rules if op in (rule.ops or [op])):
            yield Remedy([Step("rewrite", f"write {op} {rule.text}", [rule.name], cost=rule.cost)], positions)


def rewrite(model: Candidate, step: Step, _options: Mapping[str, str]) -> Edited | None:
    rule, patch = rewrites.RULES[step.how[0]], Patch(model)
    for at in positions_of(model, step.nodes):
        rule.apply(patch, at)
    return patch.finish(rule.narrows, rule.approximates)
