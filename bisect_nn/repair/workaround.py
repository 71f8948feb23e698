"""Look for a workaround, and write the result beside the bundle."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.bundle.private import WORKAROUND
from bisect_nn.bundle.repro import Repro
from bisect_nn.errors import NnbisectError
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import frozen
from bisect_nn.graph.ir.types import shape_text
from bisect_nn.graph.ir.values import flatten
from bisect_nn.graph.printing import printable
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.repair import wording
from bisect_nn.repair.engine import Engine, Locate
from bisect_nn.repair.fixed_tensors import dynamic_inputs
from bisect_nn.repair.patterns import possible_places
from bisect_nn.repair.proof import Prover
from bisect_nn.repair.remedy import FEWER_OUTPUTS, Pattern
from bisect_nn.repair.result import Workaround, WorkaroundSearch
from bisect_nn.repair.runs import Ran, Runs
from bisect_nn.repair.shipment import Builder
from bisect_nn.repair.tries import OutOfTries, Tries
from bisect_nn.text.progress import for_terminal
from bisect_nn.text.units import counted
from bisect_nn.toolchain.files import MODEL

TRIES, FULL_TRIES, _LATER_FAILURES = 10, 6, 1
_NOTES = "README.txt"


def find_workaround(
    oracle: Oracle, repro: Repro, as_given: Candidate, folder: OutputFolder, locate: Locate
) -> WorkaroundSearch:
    """`as_given` is the user's model before any shape was written into it, with the sample of the failing run."""
    session, target, original = oracle.session, oracle.target, repro.original
    session.progress.step("workaround")
    runs = Runs(session, target.classifier, target.scope, partial(_like, original, as_given), [as_given])
    runs.repeats = target.repeats
    builder, prover = Builder(as_given, runs.toolchain.options), Prover(as_given, as_given.samples[:1])
    tries = Tries(TRIES, FULL_TRIES, _LATER_FAILURES)
    engine, stopped = Engine(runs, builder, prover, tries, locate, frozenset([FEWER_OUTPUTS])), ""
    try:
        if original.index.writes == as_given.index.writes and (unchanged := builder.build([])):
            start = Ran(unchanged, original, target.original.outcome, runs.toolchain.config, "")
            engine.run(start, _pattern(repro))
        else:
            stopped = "this failure was found in a part of the model, so the whole cannot show a remedy"
    except BudgetSpent:
        stopped = "the budget ran out"
    except OutOfTries:
        stopped = (
            f"remedies are left untried, as the limit is {TRIES} tries, {FULL_TRIES} of them on the whole model. "
            "`nnbisect fix` goes further"
        )
    except NnbisectError as error:  # The bundle is written, and a lost device must not hide that.
        stopped = str(error)
    place, found = folder.path / WORKAROUND, None
    with folder.replacing(WORKAROUND) as path:
        path.mkdir()
        if ran := engine.found:
            is_patched = ran.shipment.model is not as_given
            found = _described(ran, prover, oracle, place / MODEL if is_patched else None)
            if is_patched:
                (ran.shipment.model if dynamic_inputs(ran.shipment.model) else ran.model).save(path / MODEL)
        result = WorkaroundSearch(found, engine.failed, stopped, place / _NOTES)
        (path / _NOTES).write_text(for_terminal("\n".join(_notes(result))) + "\n", encoding="utf-8")
    return result


def _like(original: Candidate, as_given: Candidate, model: Candidate) -> Candidate | None:
    """The toolchain gets a patched model in the form in which it got the original."""
    if model is as_given:
        return original
    is_as_given = original.skeleton == as_given.skeleton and not original.annotated
    return model if is_as_given else frozen(model, annotate=original.annotated)


def _pattern(repro: Repro) -> Pattern | None:
    known = [site.place for site in repro.sites if site.verdict is Verdict.SAME]
    likely = [site.place for site in repro.sites if site.verdict is not Verdict.PASSES]
    if not known:
        return None
    return Pattern(repro.model, known, likely, possible_places(repro.original, repro.model, known[0], likely))


def _described(ran: Ran, prover: Prover, oracle: Oracle, model: Path | None) -> Workaround:
    shipment, failing = ran.shipment, oracle.target.original
    costs = [cost for made in shipment.made for cost in (*wording.costs(made), made.edited.narrows) if cost]
    if offloaded := ran.outcome.observation.offloaded:
        before = failing.outcome.observation.offloaded
        was = f" ({before[1] - before[0]:,} before)" if before else ""
        costs.append(f"{offloaded[1] - offloaded[0]:,} of {counted(offloaded[1], 'node')} on the CPU{was}")
    checked = "; ".join(filter(None, [f"the whole model {ran.text}", prover.prove(shipment).text]))
    if model and dynamic_inputs(shipment.model):
        shapes = (
            f"{printable(n)}:{shape_text(value.shape)}" for n, value in flatten(failing.model.samples[0])
        )
        checked += f"; its shapes stay dynamic, and were checked at {' '.join(shapes)}"
    change = "; then ".join(map(wording.change_text, shipment.made))
    cost = "; ".join(dict.fromkeys(costs)) or "none that was measured"
    return Workaround(shipment.steps[0].kind, change, cost, checked, shipment.options, model)


def _notes(result: WorkaroundSearch) -> Iterator[str]:
    if found := result.found:
        yield f"Workaround: {found.change}"
        yield from (f"Use:        --option {shlex.quote(f'{k}={v}')}" for k, v in found.options.items())
        if found.model:
            yield f"Use:        {MODEL} in this folder. It has your weights and names: do not post it."
        yield f"Cost:       {found.cost}"
        yield f"Checked:    {found.checked}"
    else:
        yield "No workaround was found." + (
            "" if result.tried or result.stopped else " No kind fits this case."
        )
    if result.stopped:
        yield f"The search stopped early: {result.stopped}"
    if result.tried:
        yield "\nTried without success:"
        yield from (f"- {attempt.change}: {attempt.result}" for attempt in result.tried)
