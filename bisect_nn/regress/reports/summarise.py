"""Gather a night's findings into its summary."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.bundle.posting import architecture_shown
from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.regress.execute.jobs import ToolchainHealth
from bisect_nn.regress.reports.summary import (
    FORMAT,
    CauseState,
    CauseSummary,
    CellSummary,
    NightSummary,
    Summary,
    ToolchainSummary,
)
from bisect_nn.regress.state.baseline import State
from bisect_nn.regress.state.cause import Cause
from bisect_nn.regress.state.record import Blocker, RunRecord
from bisect_nn.regress.state.store import CellResult, Measures, Store, now
from bisect_nn.regress.triage.causes import Triage
from bisect_nn.regress.triage.corpus import Corpus
from bisect_nn.text.units import counted
from bisect_nn.version import __version__

_NIGHTS_SHOWN = 14


@dataclass(frozen=True)
class NightResults:
    health: Mapping[str, ToolchainHealth]
    baselines: Collection[str]
    results: Sequence[CellResult]
    triage: Triage
    replays: Mapping[str, RunRecord]
    fixed_before: Collection[str]


def summarise(found: NightResults, corpus: Corpus, store: Store) -> Summary:
    """Make the summary. Call this before the store records this run, since it reads the earlier state."""
    cells = [_cell(result, found.triage, store) for result in found.results]
    by_cause = defaultdict(list)
    for cell in cells:
        by_cause[cell.cause].append(cell)
    causes = [
        _cause(cause, by_cause[cause.id], found, corpus)
        for cause in {**found.triage.causes, **found.triage.unreduced}.values()
        if cause.toolchain in found.health
    ]
    causes.sort(key=lambda cause: (list(CauseState).index(cause.state), -len(cause.models), cause.id))
    nights = [NightSummary(n, date, v, _counts(states)) for n, date, v, states in store.nights(_NIGHTS_SHOWN)]
    previous = {name: version for night in nights for name, version in night.versions.items()}
    toolchains = [
        ToolchainSummary(
            name, state.version, previous.get(name, ""), name in found.baselines, state.problem, state.notes
        )
        for name, state in found.health.items()
    ]
    return Summary(
        FORMAT,
        __version__,
        corpus.suite.name,
        store.night,
        now(),
        _exit_status(found),
        _headline(cells, causes, toolchains),
        _counts(Counter(cell.state for cell in cells)),
        toolchains,
        causes,
        cells,
        nights,
    )


def _counts(states: Mapping[State, int]) -> dict[str, int]:
    return {state.value: states.get(state, 0) for state in State}


def _exit_status(found: NightResults) -> int:
    if any(result.baseline.red for result in found.results):
        return 1
    faults = {r.record.fault for r in found.results} | {state.fault for state in found.health.values()}
    if Blocker.TOOLCHAIN in faults:
        return ToolchainError.exit_status
    return InputError.exit_status if Blocker.INPUT in faults else 0


def _headline(
    cells: Sequence[CellSummary], causes: Sequence[CauseSummary], toolchains: Sequence[ToolchainSummary]
) -> str:
    parts = []
    if red := sum(cell.red for cell in cells):
        new = sum(cause.state is CauseState.NEW and bool(cause.models) for cause in causes)
        parts.append(counted(red, "new failure") + (f", {counted(new, 'new cause')}" if new else ""))
    if broken := sum(cell.broken for cell in cells):
        parts.append(f"{counted(broken, 'cell')} could not run")
    if not parts:
        parts.append("baseline recorded" if all(one.baseline for one in toolchains) else "nothing new")
    for state in (State.FIXED, State.FLAKY, State.UNDECIDED):
        if count := sum(cell.state is state and not cell.broken for cell in cells):
            parts.append(f"{count:,} {state.value}")
    return "; ".join(parts)


def _cell(result: CellResult, triage: Triage, store: Store) -> CellSummary:
    record, baseline = result.record, result.baseline
    was = None
    if result.state is State.CHANGED:
        was = baseline.accepted
    elif result.state is State.FIXED:
        was = result.before.last
    elif result.state in (State.FLAKY, State.UNDECIDED) and baseline.red:
        was = baseline.last
    cause = triage.members.get(result.key)
    if was and was.signature and result.state is not State.CHANGED:
        earlier = triage.causes.get(store.member_of(result.key) or "")
        known = (earlier.failure, earlier.replay) if earlier else ()
        cause = earlier.id if earlier and any(one and one.alike(was) for one in known) else None
    return CellSummary(
        result.name,
        result.key[1],
        result.state,
        baseline.red,
        record.summary,
        was.summary if was else "",
        record.signature.loose() if record.signature else "",
        cause,
        record.fault is not None,
        0 if record.fault else len(result.attempts),
        sum(attempt.failed for attempt in result.attempts),
        round(sum(attempt.seconds for attempt in result.attempts), 4),
        record.offloaded,
        record.version,
        result.key[0],
        record.log,
        store.history(result.key, result.name, _NIGHTS_SHOWN),
        Measures.of(record),
        record.as_given.offload if record.as_given and record.as_given != record.placement else None,
    )


def _cause(cause: Cause, cells: Sequence[CellSummary], found: NightResults, corpus: Corpus) -> CauseSummary:
    failing = [cell for cell in cells if cell.state is not State.FIXED]
    replay = found.replays.get(cause.id)
    came_back = cause.id in found.fixed_before and cause.fixed is None
    if cause.fixed is not None:
        state = CauseState.FIXED_EARLIER if cause.id in found.fixed_before else CauseState.FIXED
    elif any(cell.red for cell in cells) or (came_back and not cells):
        state = CauseState.NEW
    elif any(cell.state is State.KNOWN for cell in cells) or (replay and replay.failed):
        state = CauseState.KNOWN
    else:
        state = CauseState.UNDECIDED
    repro = corpus.repro(cause)
    page = "report.html" if repro and (repro.path / "report.html").exists() else "report.md"
    assert cause.failure.signature is not None
    # An earlier release stored the nodes of a search that stopped early as its culprits.
    culprits = cause.culprits if cause.minimal else ()
    return CauseSummary(
        cause.id,
        cause.toolchain,
        state,
        cause.failure.summary,
        cause.failure.signature.loose(),
        [cell.model for cell in (cells if cause.fixed is not None else failing)],
        f"{cause.folder}/repro" if repro else None,
        f"{cause.folder}/repro.zip" if repro else None,
        f"{cause.folder}/repro/{page}" if repro else None,
        cause.source,
        cause.source_nodes,
        cause.nodes if repro else None,
        [op for op, _ in culprits],
        [name for _, name in culprits],
        list(_notes(cause, replay, repro is not None, came_back)),
        repro is not None and not _why_not_safe(cause),
    )


def _why_not_safe(cause: Cause) -> str:
    if cause.why_not_safe is None:
        return architecture_shown(cause.nodes, cause.source_nodes, not cause.minimal)
    return " ".join(cause.why_not_safe)


def _notes(cause: Cause, replay: RunRecord | None, has_repro: bool, came_back: bool) -> Iterator[str]:
    if not has_repro:
        yield f"not reduced: {cause.problem}"
        return
    if reason := _why_not_safe(cause):
        further = f" To go on, run nnbisect on {cause.source} by itself, with this toolchain's settings."
        yield f"the bundle is NOT safe to post. {reason}{'' if cause.minimal else further}"
    if cause.fixed is not None:
        yield f"the repro passes since {cause.fixed or 'the toolchain changed'}"
        return
    if came_back:
        yield "it had been fixed, and fails again"
    if not cause.minimal:
        yield "the reduction stopped early, so the repro may not be the smallest and no node is blamed"
    refusal = cause.failure.signature.refusal if cause.failure.signature else None
    if refusal and not refusal.op_type:
        yield "the backend does not name the nodes on the CPU, so the repro may show a fallback that is not new"
    if cause.replay is None:
        yield "the repro has not failed under the suite's own settings, so only the models can show a fix"
    elif replay and not replay.decided:
        yield f"the repro could not be judged tonight: {replay.summary}"
    elif replay and not replay.alike(cause.failure):
        yield f"the repro now fails with: {replay.summary}"
    if cause.last_good:
        yield cause.last_good
