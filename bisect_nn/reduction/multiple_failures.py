"""`--all`: cut one cause out of the model, and see what fails next."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from bisect_nn.bundle.repro import Repro
from bisect_nn.errors import NnbisectError
from bisect_nn.failure import Status, Verdict
from bisect_nn.failure.accuracy import Fault
from bisect_nn.failure.frames import top_frame
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.ir import walk
from bisect_nn.graph.pattern import Place, occurrences, origin
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.reduction.other_refusals import after_refusal
from bisect_nn.reduction.plan import LEAST_RUNS
from bisect_nn.reduction.result import Reduction
from bisect_nn.reduction.single_failure import CauseReducer
from bisect_nn.reduction.whole_runs import run_whole


class _Unknown(Exception):
    """It cannot be told whether the rest of the model fails."""


def reduce_other_causes(shrinker: Shrinker, first: Repro, reducer: CauseReducer) -> list[Reduction]:
    """`shrinker` has reduced the `first` cause. Each later one gets a target of its own in the same session."""
    repros, reduced, session = [first], [first], shrinker.oracle.session
    found: list[Reduction] = []
    try:
        while target := _next_target(shrinker, reduced):
            shrinker = Shrinker(Oracle(session, target, shrinker.oracle.saw_a_pass), shrinker.others)
            session.progress.say(f"apart from that, the model fails: {target.original.outcome.summary}")
            if not session.budget.allows(LEAST_RUNS):
                raise BudgetSpent
            repro, another = reducer.reduce(shrinker, len(repros) + 1)
            reduced.append(repro)
            if not any(_same_cause(repro, known) for known in repros):
                repros.append(repro)
                found.append(another)
    except BudgetSpent:
        session.progress.note("the budget ran out before --all was done, so there may be more failures")
    except (NnbisectError, _Unknown) as error:  # It must not hide the bundles that are written.
        session.progress.note(f"--all stopped early, so there may be more failures: {error}")
    return found


def _next_target(shrinker: Shrinker, reduced: Sequence[Repro]) -> Target | None:
    target = shrinker.oracle.target
    if target.signature.refusal:
        return after_refusal(shrinker.oracle, reduced)
    failing = _next_failure(shrinker)
    return target.followed_by(failing) if failing else None


def _next_failure(reduced: Shrinker) -> Failing | None:
    """What is left of the model without the reduced cause, if that fails.

    Only places that are known to fail are cut, so that nodes which another failure needs stay in.
    """
    oracle, target = reduced.oracle, reduced.oracle.target
    model = target.original.model
    found = origin(reduced.best, model)
    alike: dict[Hashable, list[Place]] = {}
    for place in occurrences(reduced.best, model):
        alike.setdefault(_form(model, place), []).append(place)
    guilty = [found, *alike.pop(_form(model, found), [])]
    rest = _failure_without(oracle, guilty)
    if rest and alike and target.verdict(rest.outcome) is Verdict.SAME:
        for judged in reduced.judge(alike.values(), lambda places: cut(model, places[0].values())):
            guilty += judged.probe if judged.verdict is Verdict.SAME else []
        rest = _failure_without(oracle, guilty)
    return rest if rest and target.classifier.meets_match(rest.outcome.observation) else None


def _failure_without(oracle: Oracle, places: list[Place]) -> Failing | None:
    """Run the model with one node of each place removed, which breaks the pattern. Returns its failure, if any."""
    model = oracle.target.original.model
    gone = {max(place.values()) for place in places if place}
    kept = set(model.index.units) - gone
    if not kept:
        return None
    rest = cut(model, kept) if gone else None
    if rest is None:
        raise _Unknown("the cause cannot be cut out of the model")
    outcome = run_whole(oracle, rest)
    if outcome.status not in (Status.PASS, Status.FAIL):
        raise _Unknown(f"what is left of the model got no verdict ({outcome.summary})")
    if outcome.fault is Fault.PRECISION:
        oracle.session.progress.note(
            "what is left of the model is off by no more than its precision explains"
        )
        return None
    return Failing(rest, outcome) if outcome.status is Status.FAIL else None


def _same_cause(one: Repro, other: Repro) -> bool:
    """Whether two results are one cause. A crash with no message says little, so there the ops must agree too."""
    first, second = (
        replace(Failing(r.model, r.outcome).signature, frame=top_frame(tuple(r.backtrace)))
        for r in (one, other)
    )
    return first.matches(second) and (bool(first.cause) or _ops(one.model) == _ops(other.model))


def _ops(model: Candidate) -> list[str]:
    back = model.renaming.backwards().others
    return sorted(
        back.get(n.op_type, n.op_type) for n in walk.live_nodes(model.proto) if not walk.is_constant(n)
    )


def _form(model: Candidate, place: Place) -> Hashable:
    nodes = [model.index.nodes[at] for at in sorted(place.values())]
    return tuple(
        (
            node.op_type,
            tuple(entry.SerializeToString() for entry in node.attribute),
            tuple(model.reference.shape(name) for name in node.input),
        )
        for node in nodes
    )
