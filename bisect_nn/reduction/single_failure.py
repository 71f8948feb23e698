"""Reduce one failure of a model, and write its bundle."""

import contextlib
import re
from dataclasses import replace

from bisect_nn.bundle import private
from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.bundle.repro import Repro
from bisect_nn.bundle.write import write_bundle
from bisect_nn.errors import InputError, NnbisectError, NoFailureError
from bisect_nn.failure import Outcome
from bisect_nn.failure.accuracy import cause_text
from bisect_nn.failure.redact import Redactor
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.session import ForksMislead
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.reduction.blame import Innocent, can_measure_blame, measure_blame, no_ticket
from bisect_nn.reduction.culprits import culprits_of
from bisect_nn.reduction.explain.confirmation import Confirmation
from bisect_nn.reduction.explain.explain import NOT_YET, explain, unexplained
from bisect_nn.reduction.minimize import Minimizer, NotScrubbedError
from bisect_nn.reduction.phases import Phase
from bisect_nn.reduction.plan import Plan
from bisect_nn.reduction.reproducibility import PASSES_IN_DOUBT, last_check
from bisect_nn.reduction.result import Interrupted, Reduction
from bisect_nn.text.units import counted

_MOST_INNOCENT = 3
_RUNS_IF_FLAKY = 40
_NUMBERED = re.compile(r"(?:repro|names|places|experiments)-(\d+)(?:\.\w+)?")


class CauseReducer:
    def __init__(self, plan: Plan, folder: OutputFolder, redact: Redactor) -> None:
        self._plan, self._folder, self._redact = plan, folder, redact

    def discard_after(self, count: int) -> None:
        """Remove what was written for causes with higher numbers, by this start or an earlier one."""
        for path in list(self._folder.path.iterdir()):
            if (numbered := _NUMBERED.fullmatch(path.name)) and int(numbered[1]) > count:
                self._folder.remove(path.name)

    def reduce(self, shrinker: Shrinker, number: int = 1) -> tuple[Repro, Reduction]:
        """If this is stopped before there is a bundle, the best model so far is left in `partial/`."""
        repro, blame = self._checked_or_partial(shrinker)
        oracle, plan, progress = shrinker.oracle, self._plan, shrinker.oracle.session.progress
        suffix, first = f"-{number}" if number > 1 else "", None
        try:
            if plan.explain or plan.also:
                first = self._write(unexplained(repro, blame or NOT_YET), oracle, suffix, for_vendor=False)
                safe = "scrubbed" if first.safe_to_post else "NOT safe to post"
                progress.say(
                    f"a first bundle is in {first.archive} ({safe}); what follows adds to its report"
                )
            with progress.phase(Phase.EXPLAIN):
                repro = explain(
                    repro, oracle, self._redact, experiment=plan.explain, also=plan.also, blame=blame
                )
                progress.step("files for the vendor", repro.model.node_count)
                return repro, self._write(repro, oracle, suffix)
        except KeyboardInterrupt:
            oracle.session.close()
            place = first.bundle if first else private.write_partial(self._folder, shrinker.smallest)
            raise Interrupted(place, shrinker.best.node_count, first) from None

    def _checked_or_partial(self, shrinker: Shrinker) -> tuple[Repro, Confirmation | None]:
        oracle = shrinker.oracle
        try:
            try:
                return self._checked(shrinker)
            except ForksMislead:
                oracle.session.progress.note(
                    "the failure is not the same in the warm worker, so the search begins again without one"
                )
                shrinker.start_over()
                return self._checked(shrinker)
        except KeyboardInterrupt:
            oracle.session.close()
            partial = private.write_partial(self._folder, shrinker.smallest)
            raise Interrupted(partial, shrinker.best.node_count) from None
        except NotScrubbedError:
            partial = private.write_partial(self._folder, shrinker.smallest)
            with oracle.session.budget.keeping_back(1):
                had_runs_left = oracle.session.budget.allows()
            if had_runs_left:
                raise InputError(
                    f"no scrubbed form of the reduced model is valid, so nothing is safe to post. It is in {partial}."
                ) from None
            raise InputError(
                "the budget ran out before it was clear which of the model's own values and names the failure "
                f"needs, if any, so nothing is safe to post. The best model so far is in {partial}. The same "
                "command goes on from here; or raise the budget."
            ) from None
        except NoFailureError:
            raise
        except NnbisectError:
            if shrinker.best is not oracle.target.original.model and oracle.saw_a_pass:
                with contextlib.suppress(OSError, NnbisectError):
                    private.write_partial(self._folder, shrinker.smallest)
            raise

    def _checked(self, shrinker: Shrinker) -> tuple[Repro, Confirmation | None]:
        """If the last check is the first run to show that the failure is flaky, the search goes round again."""
        oracle, session = shrinker.oracle, shrinker.oracle.session
        while True:
            with session.budget.keeping_back(1):
                repro, blame = self._minimized(shrinker)
            repeats = oracle.target.repeats
            with session.progress.phase(Phase.CHECK):
                shrinker.begin("last check")
                repro = last_check(oracle, repro)
            if oracle.target.repeats == repeats or not session.budget.allows(_RUNS_IF_FLAKY):
                return repro, blame
            session.remember_passes_needed(oracle.target)
            # So few runs say little of the rate, which the next round measures.
            oracle.retarget(replace(oracle.target, repeats=PASSES_IN_DOUBT))

    def _minimized(self, shrinker: Shrinker) -> tuple[Repro, Confirmation | None]:
        """For wrong numbers, the search goes on past a pattern that is not to blame for them."""
        oracle, original = shrinker.oracle, shrinker.oracle.target.original
        searched, reasons = original.model, list[str]()
        for _ in range(_MOST_INNOCENT):
            repro = Minimizer(shrinker, self._plan).run()
            if repro.stopped_early or not can_measure_blame(original.outcome):
                return repro, None
            with oracle.session.progress.phase(Phase.CHECK):
                shrinker.begin("blame")
                blame = measure_blame(oracle, repro.model, searched)
            if not isinstance(blame, Innocent):
                for reason in reasons:
                    oracle.session.progress.note(reason)
                return repro, blame
            reasons.append(f"{_named(repro.model)} {blame.why}")
            if blame.rest is None:
                break
            searched = blame.rest.model
            shrinker.go_on_from(blame.rest)
        mismatch = original.outcome.mismatch
        cause = (
            f" The cause is {cause_text(mismatch.fault, mismatch.why)}."
            if mismatch and mismatch.fault
            else ""
        )
        raise no_ticket(original.outcome, f"No node was found to blame: {'; '.join(reasons)}.{cause}")

    def _write(self, repro: Repro, oracle: Oracle, suffix: str, for_vendor: bool = True) -> Reduction:
        folder, name, session = self._folder, f"repro{suffix}", oracle.session
        budget = session.budget
        report = write_bundle(folder, name, repro, oracle, self._redact, self._plan.include, for_vendor)
        private.write_name_map(folder, f"names{suffix}.json", repro.model)
        private.write_experiments(folder, f"experiments{suffix}", repro.experiment_models)
        places = [
            site.described(repro.original) for site in repro.sites if site.listed and not repro.stopped_early
        ]
        private.write_places(folder, f"places{suffix}.txt", places)
        original = oracle.target.original
        differs = repro.outcome.signature and repro.outcome.signature.cause != original.signature.cause
        return Reduction(
            bundle=folder.path / name,
            archive=folder.path / f"{name}.zip",
            failure=repro.outcome.summary,
            signature=report.failure.signature,
            culprits=[] if repro.stopped_early else culprits_of(repro.model),
            nodes_before=repro.original.node_count,
            nodes_after=repro.model.node_count,
            bytes_before=repro.original.byte_size,
            bytes_after=repro.model.byte_size,
            minimal=repro.minimal,
            reproduced=repro.reproduced,
            kept=report.kept,
            explanation=repro.explanation,
            places=places,
            warnings=repro.warnings,
            runs=budget.runs,
            seconds=budget.elapsed,
            reason=repro.outcome.reason,
            original_failure=_with_reason(original.outcome) if differs else "",
            shows_command=report.shows_command,
            architecture_shown=round(repro.model.node_count / repro.original.node_count, 4),
            safe_to_post=report.safe_to_post,
            why_not_safe=report.why_not_safe,
            next_steps=report.next_steps,
            cause=report.failure.cause,
            why=report.failure.why,
        )


def _with_reason(outcome: Outcome) -> str:
    return outcome.summary if outcome.reason in outcome.summary else f"{outcome.summary}: {outcome.reason}"


def _named(model: Candidate) -> str:
    *others, last = culprits_of(model)
    return f"{last.op_type} {last.name!r}" + (f" with {counted(len(others), 'more node')}" if others else "")
