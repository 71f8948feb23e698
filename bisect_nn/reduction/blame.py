"""Blame for wrong numbers, which is measured at the original's outputs.

Many nodes differ a little by themselves. One is to blame only if giving the rest of the model its reference values
removes most of the original's error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from bisect_nn.errors import NoFailureError
from bisect_nn.failure import Kind, Outcome, Status, Verdict
from bisect_nn.failure.accuracy import Fault, noise_of
from bisect_nn.failure.compare import LIMIT_DB
from bisect_nn.failure.events import OutputAccuracy
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.pattern import origin, places_in
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.target import Failing
from bisect_nn.reduction.explain.confirmation import Confirmation, not_confirmed
from bisect_nn.reduction.explain.removal import Reach, Removal
from bisect_nn.reduction.whole_runs import run_whole
from bisect_nn.text.units import counted

_SUSPECT = (Fault.TOOLCHAIN, Fault.UNKNOWN)
# A place counts as wrong by itself with a quarter of the error that the reduced model's own place has.
_LIKE_THE_ORIGIN_DB = 12.0
# What a node reads is as wrong as the original's outputs if it has half their error.
_ALREADY_WRONG_DB = 6.0


@dataclass(frozen=True)
class Innocent:
    """The pattern differs by itself, but is not why the original's outputs are off."""

    why: str
    """The rest of a sentence that begins with the pattern."""
    rest: Failing | None
    """The model without it, if that still has the failure."""


def no_ticket(original: Outcome, why: str) -> NoFailureError:
    return NoFailureError(
        f"no ticket is written. The model's numbers are off: {original.reason}. {why} `nnbisect accuracy` with the "
        "same options shows which layers lose the accuracy, and with --min-sqnr which to widen."
    )


def can_measure_blame(original: Outcome) -> bool:
    """A wrong shape has no size to measure."""
    is_about_numbers = original.kind in (Kind.WRONG_NUMBERS, Kind.NAN)
    return is_about_numbers and any(one.fault in _SUSPECT for one in original.observation.all(OutputAccuracy))


def measure_blame(oracle: Oracle, pattern: Candidate, searched: Candidate) -> Confirmation | Innocent:
    """`searched` is the original, or what is left of it without the patterns that were found innocent."""
    original = oracle.target.original
    if pattern.node_count == original.model.node_count:
        others = "has no other node" if pattern.node_count == 1 else "needs all its nodes to be so far off"
        return Confirmation(f"The original {others}, so there was no blame to confirm.")
    found: Confirmation | Innocent = not_confirmed("no valid model is left with the pattern taken out")
    try:
        for rest, count in _without(oracle, pattern, original.model):
            found = _weighed(original, Failing(rest, run_whole(oracle, rest)), counted(count, "node"))
            if not isinstance(found, Innocent):
                return found
        if isinstance(found, Innocent):
            rests = [rest for rest, _ in _without(oracle, pattern, searched)]
            left = Failing(rests[-1], run_whole(oracle, rests[-1])) if rests else None
            return Innocent(
                found.why, left if left and oracle.target.verdict(left.outcome) is Verdict.SAME else None
            )
    except BudgetSpent:
        return found if isinstance(found, Innocent) else not_confirmed("the budget left no run for that")
    return found


def _without(oracle: Oracle, pattern: Candidate, model: Candidate) -> Iterator[tuple[Candidate, int]]:
    """The model with the pattern taken out, and how many nodes that took. The places that are right stay in."""
    source = origin(pattern, model)
    lies_in_a_body = any(
        model.index.nodes[source[at]].op_type != pattern.index.nodes[at].op_type for at in source
    )
    if lies_in_a_body or len(source) < len(pattern.index.units) or pattern.node_count > len(source):
        for reach in (Reach.FULL_MATCHES, Reach.LOOK_ALIKES):
            removal = Removal(pattern, model, reach)
            if (rest := removal.rest()) and removal.count:
                yield rest, removal.count
        return
    gone = {*source.values(), *_wrong_places(oracle, pattern, model, set(source.values()))}
    if rest := cut(model, set(model.index.units) - gone):
        yield rest, len(gone)


def _wrong_places(oracle: Oracle, pattern: Candidate, model: Candidate, source: set[int]) -> set[int]:
    """The nodes of each other place of the same ops that is wrong by itself. One run shows them all."""
    places = [set(place.values()) for place in places_in(pattern, model.index, attributes=False)]
    nodes = source.union(*places)
    if nodes == source or (alone := cut(model, nodes)) is None:
        return set()
    measured = run_whole(oracle, alone).observation.all(OutputAccuracy)
    made_by = {one.output: model.index.producer.get(one.output) for one in measured}
    own = min((one.sqnr_db for one in measured if made_by[one.output] in source), default=-LIMIT_DB)
    wrong = {
        made_by[one.output]
        for one in measured
        if one.fault in _SUSPECT or (one.fault is Fault.NONE and one.sqnr_db <= own + _LIKE_THE_ORIGIN_DB)
    }
    return set().union(*(place for place in places if not place.isdisjoint(wrong)))


def _weighed(original: Failing, rest: Failing, size: str) -> Confirmation | Innocent:
    outcome, without = (
        rest.outcome,
        f"with the pattern taken out ({size}) and its reference values in its place",
    )
    if outcome.status is not Status.PASS and not outcome.mismatch:
        how = "fails in another way" if outcome.status is Status.FAIL else "gets no verdict"
        return not_confirmed(f"{without}, it {how}, which hides its numbers")
    seen = original.outcome.observation
    was, now = seen.accuracy, outcome.observation.accuracy
    off = {one.output for one in seen.all(OutputAccuracy) if one.fault in _SUSPECT}
    if not off.intersection(rest.model.index.outputs) <= now.keys():
        return not_confirmed(f"{without}, its outputs cannot be compared")
    # An output that the pattern makes itself is now the reference's.
    before = [was[name].sqnr_db for name in off]
    after = [now[name].sqnr_db if name in now else LIMIT_DB for name in off]
    if 2 * _error(after) > _error(before):
        change = f"goes from {min(before):.1f} dB to {min(after):.1f} dB"
        return Innocent(f"differs by itself, but {without}, the model's SQNR only {change}", None)
    if original.outcome.fault is Fault.UNKNOWN:
        # The reference's values also wipe out all the noise that came before, which a last node must not pay for.
        read = [one.sqnr_db for name, one in now.items() if name not in original.model.index.outputs]
        if read and min(read) <= max(min(before), 0) + _ALREADY_WRONG_DB:
            return Innocent(f"differs by itself, but what it reads is already at {min(read):.1f} dB", None)
    result = "passes" if outcome.status is Status.PASS else "loses most of its error"
    change = f"its SQNR rises from {min(before):.1f} dB to {min(after):.1f} dB"
    is_telling = min(before) > -LIMIT_DB and min(after) < LIMIT_DB
    return Confirmation(f"Confirmed: {without}, the original {result}{f': {change}' * is_telling}.", True)


def _error(sqnrs_db: list[float]) -> float:
    """One kind of garbage is no better than another."""
    return sum(min(noise_of(sqnr), 1) for sqnr in sqnrs_db)
