"""The remedies, in the order to try them, and the edit that makes each kind of step.

A new remedy is a file here, with a strategy that proposes it and an edit that makes its step. A strategy runs no
toolchain. What keeps the model general, exact and on the accelerator comes first.
"""

from collections.abc import Callable

from bisect_nn.repair.patch import NO_OPS
from bisect_nn.repair.remedies import (
    declared_shapes,
    deny_lists,
    float16_range,
    folding,
    inlining,
    no_ops,
    op_rewrites,
    opsets,
    options,
    shared_outputs,
    simplifiers,
    splitting,
)
from bisect_nn.repair.remedy import SPLIT, Case, Strategy
from bisect_nn.repair.rewrites import RULES
from bisect_nn.repair.step import MakeStep, Step

EDITS: dict[str, MakeStep] = {
    "pin": declared_shapes.pin_inputs,
    "declared shape": declared_shapes.redeclare,
    "fold": folding.fold,
    "inline": inlining.inline,
    "opset": opsets.convert,
    "simplify": simplifiers.simplify,
    "output": shared_outputs.change_outputs,
    "deny list": deny_lists.deny,
    "option": options.set_options,
    "wider layers": options.set_options,
    "no-op": no_ops.insert,
    "rewrite": op_rewrites.rewrite,
    "rescale": float16_range.rescale,
    "clamp": float16_range.clamp,
}
"""Stored steps find their edit by these keys, so they never change. A split is made after all edits."""

_HOW: dict[str, Callable[[str], bool]] = {
    "opset": str.isdecimal,
    "simplify": simplifiers.TOOLS.__contains__,
    "output": (*NO_OPS, shared_outputs.DROP).__contains__,
    "deny list": bool,
    "no-op": NO_OPS.__contains__,
    "rewrite": RULES.__contains__,
    SPLIT: (splitting.BEFORE, splitting.AFTER).__contains__,
}


def can_make(step: Step) -> bool:
    """False for a stored step that is damaged, or is from a later release."""
    if step.kind in _HOW:
        return bool(step.how) and _HOW[step.kind](step.how[0])
    return step.kind in EDITS


BEFORE_LOCATING: list[Strategy] = [inlining.inline_bodies]
FOR_THE_PRECISION: list[Strategy] = [float16_range.within_float16]
WITH_NO_NODE_TO_BLAME: list[Strategy] = [options.options_unscreened]
GENERAL: list[Strategy] = [
    folding.fold_everywhere,
    declared_shapes.redo_value_info,
    simplifiers.simplifiers,
    options.options_unscreened,
]
"""These change nothing about the culprit in particular, and cost a run of the whole model each."""


def aimed(case: Case) -> list[Strategy]:
    """The strategies that start from the culprit, in the order that the failure suggests."""
    settings = [deny_lists.deny_lists, options.option_ladders, no_ops.insert_no_ops]
    changes = [op_rewrites.in_other_ops, op_rewrites.around_the_op]
    ops = [case.model.index.nodes[at].op_type for at in case.culprits]
    # A toolchain that names the one op that it fails on lacks that op, or this form of it.
    lacks_it = len(set(ops)) == 1 and ops[0].lower() in case.outcome.evidence.lower()
    return [
        declared_shapes.drop_value_info,
        shared_outputs.shared_outputs,
        folding.fold_at_the_culprit,
        opsets.newer_opset,
        *([*changes, *settings] if lacks_it or case.outcome.refusal else [*settings, *changes]),
        opsets.other_opsets,
        declared_shapes.pin_shapes,
        splitting.split_off,
        op_rewrites.at_a_price,
    ]
