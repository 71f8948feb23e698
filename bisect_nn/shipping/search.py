"""Search for the steps that a model needs, or repeat those that an earlier search found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bisect_nn.failure.accuracy import cause_text
from bisect_nn.graph.ir.index import label
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.spot_checks import StaleCache
from bisect_nn.reduction.locate import locate
from bisect_nn.repair.engine import Engine, State
from bisect_nn.repair.remedy import ALLOWANCES
from bisect_nn.repair.runs import Ran, Runs
from bisect_nn.repair.step import Step
from bisect_nn.repair.tries import OutOfTries, Tries
from bisect_nn.shipping.delivery import Delivery, with_run
from bisect_nn.shipping.result import Fix
from bisect_nn.shipping.start import Start

_TRIES, _WHOLE_TRIES, _LOCATIONS, _PROBES = 200, 24, 10, 60
_NAMED = 4
_NOTHING_YET = Fix(False, Path(), {}, (), "")


def search(start: Start, runs: Runs, first: Ran, allow: frozenset[str]) -> tuple[Delivery, list[Ran]]:
    """What to deliver, and the failures on the way to it."""
    try:
        engine, stopped = _searched(start, runs, first, allow)
    except StaleCache:
        runs.session.progress.note(
            "a stored verdict no longer holds, so the toolchain has changed; starting afresh"
        )
        runs.forget()
        engine, stopped = _searched(start, runs, first, allow)
    state = engine.furthest or State(first)
    ran = engine.found or state.ran
    report = replace(with_run(_NOTHING_YET, ran, "the model"), tried=engine.failed, stopped=stopped)
    if not ran.passes:
        report = replace(report, remaining=_remaining(state))
        if unused := [f"--allow {what}" for what in ALLOWANCES if what not in allow]:
            runs.session.progress.note(f"more remedies can be tried with {' and '.join(unused)}")
    causes = {step.cause for step in ran.shipment.steps}
    met = [one.ran for one in (*state.earlier, state) if one.ran.outcome.summary in causes or one.ran is ran]
    proof = start.prover.prove(ran.shipment).text
    is_run = ran is first and not ran.shipment.made
    return Delivery(ran.shipment, ran.model, report, proof, is_run), [one for one in met if not one.passes]


def _searched(start: Start, runs: Runs, first: Ran, allow: frozenset[str]) -> tuple[Engine, str]:
    """The engine when it has ended, and why it did so early."""
    tries = Tries(_TRIES, _WHOLE_TRIES, _LOCATIONS)
    engine = Engine(runs, start.builder, start.prover, tries, partial(locate, _PROBES), allow)
    try:
        with runs.session.budget.keeping_back(1):
            engine.run(first)
    except BudgetSpent:
        when = " before it was clear that every step is needed" if engine.found else ""
        return engine, f"the budget ran out{when}. The same command goes on from here"
    except OutOfTries:
        return engine, (
            f"remedies are left untried, as the limit is {_WHOLE_TRIES} tries of the whole model and {_LOCATIONS} "
            "failures. To go on, run `nnbisect fix` on the model so far"
        )
    return engine, ""


def _remaining(state: State) -> str:
    outcome, model = state.ran.outcome, state.ran.model
    text = outcome.summary if outcome.reason in outcome.summary else f"{outcome.summary}: {outcome.reason}"
    if outcome.mismatch and outcome.fault:
        text += f". The cause is {cause_text(outcome.fault, outcome.mismatch.why)}"
    nodes = (
        [model.index.nodes[at] for at in sorted(set(state.pattern.known[0].values()))]
        if state.pattern
        else []
    )
    named = ", ".join(f"{node.op_type} {label(node)!r}" for node in nodes[:_NAMED])
    more = f" and {len(nodes) - _NAMED} more" if len(nodes) > _NAMED else ""
    return f"{text} (it fails too when cut down to {named}{more})" if nodes else text


def repeat(start: Start, steps: Sequence[Step]) -> tuple[Runs, Delivery]:
    """A step that finds nothing to change is left out, as a new export may no longer need it."""
    runs, shipment = start.runs(), start.builder.build([])
    assert shipment is not None
    for step in steps:
        if following := start.builder.build([*shipment.steps, step]):
            shipment = following
        else:
            runs.session.progress.note(f"the step '{step.change}' finds nothing to change in this model")
    proof, forms = start.prover.prove(shipment), runs.forms(shipment)
    delivery = Delivery(
        shipment, next(forms) or shipment.model, _NOTHING_YET, proof.text if proof.holds else ""
    )
    if not proof.holds:
        return runs, replace(
            delivery, report=replace(_NOTHING_YET, remaining=f"the steps do not hold: {proof.text}")
        )
    # The first sample gets its run when the file is written.
    for number, model in enumerate(forms, 2):
        try:
            ran = runs.afresh(shipment, model, shipment.options) if model else None
            result = "" if ran and ran.passes else ran.text if ran else "cannot be made"
        except BudgetSpent:
            result = "was not run, as the budget ran out"
        if result:
            return runs, replace(
                delivery, report=replace(_NOTHING_YET, remaining=f"on sample {number}, the model {result}")
            )
    return runs, delivery
