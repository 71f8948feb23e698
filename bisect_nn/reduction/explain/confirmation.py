"""Confirm the blame: with the pattern taken out, the original must pass or fail in another way."""

from dataclasses import dataclass

from bisect_nn.failure import Outcome, Verdict, events
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.reduction.explain.allowance import Allowance, strict_verdict
from bisect_nn.reduction.explain.removal import Reach, Removal
from bisect_nn.reduction.whole_runs import run_whole
from bisect_nn.text.units import counted

_TAKEN_OUT = {
    Reach.FULL_MATCHES: "the pattern",
    Reach.LOOK_ALIKES: "the pattern and its look-alikes",
    Reach.SAME_OPS: "all nodes of the same ops and wiring",
}


@dataclass(frozen=True)
class Confirmation:
    text: str
    """It has no name of the user's in it, and so is safe to post."""
    confirmed: bool | None = None
    look_alikes_pass: bool = False
    """True if the original passed with the look-alikes still in it."""


def not_confirmed(why: str) -> Confirmation:
    return Confirmation(f"Blame was not confirmed on the original: {why}.")


def confirm(oracle: Oracle, pattern: Candidate, original: Candidate, allowance: Allowance) -> Confirmation:
    """Take out as little as possible first, and more only while the original fails as before."""
    if original.node_count == 1:
        return Confirmation("The original has no other node, so there was no blame to confirm.")
    tried: set[str] = set()
    # What has been run so far, as the start of a sentence.
    so_far = ""
    for reach in Reach:
        removal = Removal(pattern, original, reach)
        rest = removal.rest()
        without = f"with {_TAKEN_OUT[reach]} taken out ({counted(removal.count, 'node')})"
        if rest is None or not removal.count or rest.digest in tried:
            continue
        tried.add(rest.digest)
        try:
            if not allowance.take():
                return not_confirmed(f"{so_far}no runs were left to try it {without}")
            verdict, outcome = _judge(oracle, rest)
        except BudgetSpent:
            allowance.end()
            return not_confirmed(f"{so_far}the budget left no runs to try it {without}")
        if verdict is not Verdict.SAME:
            return _concluded(oracle, verdict, outcome, without, reach)
        so_far = f"it fails as before {without}, and "
    if rest is None or rest.digest not in tried:
        return not_confirmed(f"{so_far}no valid model is left with the pattern taken out everywhere")
    return Confirmation(
        f"The blame is not the whole story: {without}, the original still fails as before.", False
    )


def _judge(oracle: Oracle, rest: Candidate) -> tuple[Verdict, Outcome]:
    outcome = run_whole(oracle, rest)
    verdict = oracle.target.verdict(outcome)
    if verdict is Verdict.SAME and oracle.target.required_frame:
        # The oracle finds that run in the cache, and compares the backtrace too.
        verdict = next(oracle.judge([rest], lambda model: model)).verdict
    return strict_verdict(verdict, outcome), outcome


def _concluded(
    oracle: Oracle, verdict: Verdict, outcome: Outcome, without: str, reach: Reach
) -> Confirmation:
    if verdict is Verdict.PASSES:
        repeats = oracle.target.repeats
        runs = f" {counted(repeats, 'run')}" if repeats > 1 else ""
        return Confirmation(
            f"Confirmed: {without}, the original passes{runs}.", True, reach is Reach.FULL_MATCHES
        )
    if verdict is Verdict.UNDECIDED or outcome.signature is None:
        return not_confirmed(f"{without}, it gets no verdict")
    oracle.session.progress.say(f"with the blamed pattern taken out, the original fails: {outcome.summary}")
    reached = {outcome.signature.stage, *(stage.name for stage in outcome.observation.all(events.Stage))}
    placed = oracle.target.signature.refusal and outcome.observation.offload
    if oracle.target.signature.stage not in reached and not placed:
        return not_confirmed(f"{without}, it fails at an earlier stage, which may hide this failure")
    return Confirmation(f"Confirmed: {without}, the original fails in another way.", True)
