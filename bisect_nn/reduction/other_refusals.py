"""`--all` for CPU fallback. One run has named every refusal, so nothing need be cut out to find the next."""

from collections.abc import Sequence
from dataclasses import replace

from bisect_nn.bundle.repro import Repro
from bisect_nn.failure import Status
from bisect_nn.failure.offload import CpuNode, Refusal
from bisect_nn.graph.ir.types import kind_of, static_shape
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.target import Target
from bisect_nn.reduction.passes.refused_nodes import each_alone


def after_refusal(oracle: Oracle, repros: Sequence[Repro]) -> Target | None:
    """The next refusal in the target's model that none of `repros` shows, and after them any other failure."""
    target, classifier = oracle.target, oracle.target.classifier
    for refusal, nodes in classifier.refusals(target.original.outcome.observation).items():
        if not (_is_shown(refusal, repros) or _is_shown_alone(oracle, nodes, repros)):
            return target.followed_by(target.read_with(replace(classifier, refusal=refusal)).original)
    rest = target.read_with(replace(classifier, least_offload=None))
    return rest.followed_by(rest.original) if rest.original.outcome.status is Status.FAIL else None


def _is_shown(refusal: Refusal, repros: Sequence[Repro]) -> bool:
    """A dynamic shape is refused whatever op reads it, so for that reason one op stands for all."""
    return any(
        (shown := repro.outcome.refusal)
        and shown.matches(refusal._replace(op_type=shown.op_type) if _is_about_shapes(repro) else refusal)
        for repro in repros
    )


def _is_about_shapes(repro: Repro) -> bool:
    types = (value.type for value in repro.model.index.inputs.values())
    is_dynamic = any(kind_of(one) == "tensor" and static_shape(one) is None for one in types)
    return is_dynamic and bool(repro.outcome.reason)


def _is_shown_alone(oracle: Oracle, nodes: Sequence[CpuNode], repros: Sequence[Repro]) -> bool:
    """Whether the node by itself gets a reason that has its bundle. A long log may have lost the exact one."""
    for judged in oracle.judge(each_alone(oracle.target.original.model, nodes)[:1], lambda model: model):
        if judged.outcome and (refusal := judged.outcome.refusal):
            return _is_shown(refusal, repros)
    return False
