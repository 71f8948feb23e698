"""Look for a workaround, and write the result beside the bundle."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.bundle.private import WORKAROUND
from bisect_nn.bundle.repro import Repro
from bisect_nn.errors import NnbisectError
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.types import shape_text, static_shape
from bisect_nn.graph.ir.values import flatten
from bisect_nn.graph.printing import printable
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.target import Failing
from bisect_nn.repair.engine import FULL_TRIES, TRIES, Applied, Engine, OutOfTries
from bisect_nn.repair.result import Workaround, WorkaroundSearch
from bisect_nn.repair.verify import Verification
from bisect_nn.text.progress import for_terminal
from bisect_nn.text.units import counted
from bisect_nn.toolchain.files import MODEL

_NOTES = "README.txt"
_NAMED = 4


def find_workaround(
    oracle: Oracle, repro: Repro, as_given: Candidate, folder: OutputFolder
) -> WorkaroundSearch:
    """`as_given` is the user's model before any shape was written into it."""
    original = repro.original
    oracle.session.progress.step("workaround", original.node_count)
    engine, stopped = Engine(oracle, repro, as_given), ""
    try:
        if original.index.writes == as_given.index.writes:
            engine.run()
        else:
            stopped = "this failure was found in a part of the model, so the whole cannot show a remedy"
    except BudgetSpent:
        stopped = "the budget ran out"
    except OutOfTries:
        stopped = f"remedies are left untried, as the limit is {TRIES} tries, {FULL_TRIES} of them on the whole model"
    except NnbisectError as error:  # The bundle is written, and a lost device must not hide that.
        stopped = str(error)
    place, found = folder.path / WORKAROUND, None
    with folder.replacing(WORKAROUND) as path:
        path.mkdir()
        if engine.found:
            applied, verification = engine.found
            found = _described(applied, verification, oracle.target.original, place / MODEL)
            if applied.patched:
                (applied.patched if _is_dynamic(as_given) else applied.model).save(path / MODEL)
        result = WorkaroundSearch(found, engine.tried, stopped, place / _NOTES)
        (path / _NOTES).write_text(for_terminal("\n".join(_notes(result))) + "\n", encoding="utf-8")
    return result


def _is_dynamic(model: Candidate) -> bool:
    return any(static_shape(value.type) is None for value in model.index.inputs.values())


def _described(applied: Applied, verification: Verification, failing: Failing, model: Path) -> Workaround:
    remedy, original = applied.remedy, failing.model
    change, checked, costs = remedy.text, verification.text, []
    if touched := applied.touched:
        more = f" and {len(touched) - _NAMED} more" if len(touched) > _NAMED else ""
        change += f", at {', '.join(map(printable, touched[:_NAMED]))}{more}"
    if added := applied.model.node_count - original.node_count:
        costs.append(counted(added, "more node"))
    if verification.offloaded:
        count, total = verification.offloaded
        before = failing.outcome.observation.offloaded
        was = f" ({before[1] - before[0]:,} before)" if before else ""
        costs.append(f"{total - count:,} of {counted(total, 'node')} on the CPU{was}")
    elif remedy.sparing:
        costs.append("the denied nodes run on the CPU")
    if applied.patched and _is_dynamic(applied.patched):
        shapes = (f"{printable(n)}:{shape_text(value.shape)}" for n, value in flatten(original.samples[0]))
        checked += f"; its shapes stay dynamic, and were checked at {' '.join(shapes)}"
    cost = "; ".join(filter(None, [*costs, remedy.cost])) or "none that was measured"
    return Workaround(remedy.kind, change, cost, checked, applied.options, model if applied.patched else None)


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
