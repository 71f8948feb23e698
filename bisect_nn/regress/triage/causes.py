"""Give every failing cell a cause, reducing as few models as that takes."""

import hashlib
import math
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bisect_nn.bundle.source import located
from bisect_nn.errors import NnbisectError
from bisect_nn.graph.pattern import occurrences
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import open_model
from bisect_nn.reduction.plan import Plan
from bisect_nn.reduction.result import Reduction
from bisect_nn.regress.execute.jobs import NotReduced, ReduceJob
from bisect_nn.regress.execute.models import SuiteModel, opened
from bisect_nn.regress.state.baseline import State
from bisect_nn.regress.state.cause import Cause
from bisect_nn.regress.state.declines import growth_of_mismatch
from bisect_nn.regress.state.store import CellResult, Key, Store
from bisect_nn.regress.suite import ModelEntry
from bisect_nn.regress.triage.corpus import Corpus, after_replay
from bisect_nn.text.progress import Progress
from bisect_nn.text.units import counted

_FAILING = (State.NEW, State.CHANGED, State.KNOWN)
# A model that cannot be reduced should not cost its whole group the bundle, nor the others their budget.
_TRIES_A_GROUP = 2


@dataclass(frozen=True)
class _Failing:
    result: CellResult
    model: SuiteModel


class Triage:
    def __init__(
        self, corpus: Corpus, store: Store, workspace: Workspace, causes: Sequence[Cause], progress: Progress
    ) -> None:
        self._corpus, self._store, self._workspace, self._progress = corpus, store, workspace, progress
        self.causes = {cause.id: cause for cause in causes}
        self.members: dict[Key, str] = {}
        self.unreduced: dict[str, Cause] = {}
        """Groups left without a repro. They are not stored, so the next night tries again."""

    def run(self, results: Sequence[CellResult], models: Mapping[str, SuiteModel], reduce: bool) -> None:
        failing = {
            r.key: _Failing(r, models[r.name]) for r in results if r.state in _FAILING and r.record.signature
        }
        waiting = sorted(
            failing.values(),
            key=lambda f: (
                not f.result.baseline.red,
                f.model.nodes,
                f.model.size,
                f.result.name,
                f.result.key,
            ),
        )
        waiting = [one for one in waiting if not self._join(one, list(self.causes.values()))]
        plan = self._corpus.suite.plan
        deadline = time.monotonic() + (plan.budget or math.inf)
        problems: dict[Key, str] = {}
        while reduce and (left := deadline - time.monotonic()) > 0:
            sources = [source for group in _groups(waiting) if (source := _source(group, problems))]
            if not sources:
                break
            # Known failures get only what the new ones leave of the budget.
            sources = [one for one in sources if one.result.baseline.red] or sources
            batch = sources[: self._corpus.pool.reductions_at_once()]
            share = replace(plan, budget=left / math.ceil(len(sources) / len(batch)))
            jobs = [self._job(one, share) for one in batch]
            for at, reduced in self._corpus.pool.reduce(jobs):
                if isinstance(reduced, NotReduced):
                    problems[batch[at].result.key] = reduced.problem
                    self._progress.say(f"{batch[at].result.name} was not reduced: {reduced.problem}")
                    continue
                found = self._adopt(batch[at], reduced)
                waiting = [one for one in waiting if one is not batch[at] and not self._join(one, [found])]
        reason = "the night's budget ran out; the next night goes on" if reduce else "--no-reduce was given"
        for group in _groups(waiting):
            problem = next((problems[one.result.key] for one in group if one.result.key in problems), reason)
            cause = replace(self._cause(group[0]), problem=problem)
            self.unreduced[cause.id] = cause
            self.members.update((one.result.key, cause.id) for one in group)

    def _job(self, one: _Failing, plan: Plan) -> ReduceJob:
        cause = self._cause(one)
        self._progress.say(f"reducing {one.result.name} on {cause.toolchain}")
        toolchain, signature = self._corpus.toolchain(cause.toolchain), cause.failure.signature
        if signature and signature.refusal:
            toolchain = replace(toolchain, config=replace(toolchain.config, require_offload="all"))
            plan = replace(plan, refusal=signature.refusal)
        return ReduceJob(toolchain, one.model.entry, plan, self._corpus.output / cause.folder)

    def _cause(self, one: _Failing) -> Cause:
        """A new cause. Its id is derived from the failure, so an interrupted reduction finds its folder again."""
        result, signature = one.result, one.result.record.signature
        assert signature is not None
        label = re.sub(
            r"[^A-Za-z0-9]+", "-", f"{result.key[1][:40]} {signature.signal or signature.kind.value}"
        )
        facts = repr((result.key, signature.loose()))
        while True:
            facts = hashlib.sha256(facts.encode()).hexdigest()
            name = f"{label.strip('-').lower()}-{facts[:6]}"
            # A model may fail in the same way again after its first repro was fixed.
            if name not in self.causes:
                return Cause(
                    name, result.key[1], self._store.night, result.record, result.name, one.model.nodes
                )

    def _join(self, one: _Failing, causes: Sequence[Cause]) -> bool:
        """Add the cell to the first cause that fails in the same way and whose pattern its model holds.

        False if none does.
        """
        key, record = one.result.key, one.result.record
        before = self._store.member_of(key)
        for cause in sorted(causes, key=lambda cause: cause.id != before):
            alike = any(record.alike(known) for known in (cause.failure, cause.replay) if known)
            # The repro of a slight mismatch does not explain a gross one.
            if record.plain and growth_of_mismatch(record, cause.failure) and cause.source == one.result.name:
                continue
            repro = self._corpus.repro(cause)
            if not (repro and alike and cause.toolchain == key[1] and cause.fixed is None):
                continue
            if cause.id == before or self._occurs(repro, one.model.entry):
                self._enrol(key, cause)
                return True
        return False

    def _enrol(self, key: Key, cause: Cause) -> None:
        self.members[key] = cause.id
        self._store.save_member(key, cause.id)

    def _adopt(self, one: _Failing, reduced: Reduction) -> Cause:
        culprits = [[culprit.op_type, culprit.name] for culprit in reduced.culprits]
        cause = replace(
            self._cause(one),
            culprits=culprits,
            nodes=reduced.nodes_after,
            minimal=reduced.minimal,
            why_not_safe=list(reduced.why_not_safe),
        )
        if twin := next((other for other in self.causes.values() if self._same(cause, other)), None):
            # The pattern was there after all, where matching does not look: in a body, or under a custom name.
            shutil.rmtree(self._corpus.output / cause.folder)
            self._enrol(one.result.key, twin)
            return twin
        cause = after_replay(cause, self._corpus.replay([cause]).get(cause.id), self._store.night)
        good = one.result.baseline.good
        if good and (toolchain := self._store.toolchain_on(good, cause.toolchain)):
            cause = replace(cause, last_good=self._corpus.on_last_good(cause, *toolchain))
        self._progress.say(f"reduced {one.result.name} to {counted(cause.nodes, 'node')} in {cause.folder}")
        self.causes[cause.id] = cause
        self._store.save_cause(cause)
        self._enrol(one.result.key, cause)
        return cause

    def _same(self, cause: Cause, other: Cause) -> bool:
        mine, theirs = self._corpus.repro(cause), self._corpus.repro(other)
        ops = [sorted(op for op, _ in one.culprits) for one in (cause, other)]
        if not (mine and theirs) or cause.id == other.id or other.fixed is not None or ops[0] != ops[1]:
            return False
        if cause.source == other.source and growth_of_mismatch(cause.failure, other.failure):
            return False
        alike = cause.toolchain == other.toolchain and cause.failure.alike(other.failure)
        return alike and self._occurs(mine, theirs) and self._occurs(theirs, mine)

    def _occurs(self, repro: ModelEntry, model: ModelEntry) -> bool:
        try:
            with located(repro.path, repro.spec) as small, opened(model, self._workspace) as (_, large):
                pattern = open_model(small.path, self._workspace, small.spec)
                # Sizes need a reference run, so look at the structure first.
                if not occurrences(pattern.bare, large.bare, sizes=False):
                    return False
                return bool(occurrences(next(pattern.candidates(False))[1], next(large.candidates(False))[1]))
        except NnbisectError:
            return False


def _groups(waiting: Sequence[_Failing]) -> list[list[_Failing]]:
    """Group the failures by toolchain and signature. Their order, and that within each, is kept."""
    groups: list[list[_Failing]] = []
    for one in waiting:
        for group in groups:
            first = group[0].result
            if first.key[1] == one.result.key[1] and first.record.alike(one.result.record):
                group.append(one)
                break
        else:
            groups.append([one])
    return groups


def _source(group: Sequence[_Failing], problems: Mapping[Key, str]) -> _Failing | None:
    untried: Iterator[_Failing] = (one for one in group[:_TRIES_A_GROUP] if one.result.key not in problems)
    return next(untried, None)
