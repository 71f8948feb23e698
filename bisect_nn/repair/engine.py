"""Screen each remedy on the reduced model, and verify the promising ones on the whole model."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.bundle.repro import Repro
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import frozen
from bisect_nn.graph.pattern import Place
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.repair.patch import Patch
from bisect_nn.repair.remedies import STRATEGIES
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.result import Attempt
from bisect_nn.repair.verify import Verification, Verifier, same_outputs
from bisect_nn.search import minimise, one_by_one

# Cached tries count against both limits too, so that a resumed run makes the very same ones.
TRIES, FULL_TRIES = 10, 6
# No strategy may use up the tries of those after it.
_TRIES_OF_A_LATER_STRATEGY = 2


class OutOfTries(Exception):
    """The search has made as many tries as it may."""


@dataclass(frozen=True)
class Applied:
    """A remedy applied to the whole model."""

    remedy: Remedy
    model: Candidate
    """The model in the form that the toolchain is given."""
    patched: Candidate | None
    """The patched model in the user's form, with any dynamic shapes. None if the model is unchanged."""
    options: Mapping[str, str]
    touched: Sequence[str]


class Engine:
    """Tries remedies in order. Even if it is stopped early, `found` is verified and `tried` is up to date."""

    def __init__(self, oracle: Oracle, repro: Repro, as_given: Candidate) -> None:
        self._small, self._original, self._as_given = repro.model, repro.original, as_given
        toolchain = oracle.session.runner.toolchain
        self._case = Case(self._small, self._original, toolchain.option_specs, toolchain.options)
        self._places = [site.place for site in repro.sites if site.verdict is not Verdict.PASSES]
        self._known = [site.place for site in repro.sites if site.verdict is Verdict.SAME]
        self._verifier = Verifier(oracle)
        self._tries, self._full_tries, self._kept_back = TRIES, FULL_TRIES, 0
        self.found: tuple[Applied, Verification] | None = None
        self.tried: list[Attempt] = []

    def run(self) -> None:
        """Raises BudgetSpent, or OutOfTries if it ends with a remedy untried."""
        plans = [plan for strategy in STRATEGIES if (plan := list(strategy(self._case)))]
        groups: set[object] = set()
        untried = False
        for number, plan in enumerate(plans, 1):
            self._kept_back = _TRIES_OF_A_LATER_STRATEGY * (len(plans) - number)
            try:
                for remedy in (remedy for remedy in plan if remedy.group not in groups):
                    self._try(remedy, groups)
                    if self.found:
                        return
            except OutOfTries:
                untried = True
        if untried:
            raise OutOfTries

    def _spend(self, whole: bool) -> None:
        """Count one try. A screening is of use only if a try of the whole model can follow it."""
        if self._tries - self._kept_back < (1 if whole else 2) or not self._full_tries:
            raise OutOfTries
        self._tries -= 1
        self._full_tries -= whole

    def _try(self, remedy: Remedy, groups: set[object]) -> None:
        """Shrinking can give the small model a second fault, so only the same failure rules a remedy out."""
        if remedy.screen:
            if (screened := self._screen(remedy)) is None:
                return
            if screened.same_failure or screened.refused:
                self.tried.append(Attempt(remedy.text, f"the reduced model {screened.text}"))
                return
            if screened.holds:
                groups |= {remedy.group} - {None}
        self._try_in_full(remedy)

    def _screen(self, remedy: Remedy) -> Verification | None:
        """Run the reduced model with the remedy. None if the remedy does not fit it."""
        small, model = self._small, self._small
        if remedy.patch:
            patch = Patch(small, small)
            remedy.patch(patch, {at: at for at in small.index.units})
            if (built := patch.finish()) is None:
                return None
            model = (small.annotated and frozen(built, annotate=True)) or built
        self._spend(whole=False)
        return self._verifier.run(
            model, remedy.options(self._places[:1]) if remedy.options else {}, whole=False
        )

    def _try_in_full(self, remedy: Remedy) -> None:
        places = self._known if remedy.sparing else self._places
        verification = self._verify(remedy, places)
        if verification.same_failure and len(places) < len(self._places):
            places = self._places
            verification = self._verify(remedy, places)
        if not verification.holds:
            self.tried.append(Attempt(remedy.text, verification.text))
        elif remedy.sparing and len(places) > len(self._known):
            self._kept_back = 0  # No later strategy will be tried.
            extra = [place for place in places if place not in self._known]

            def suffices(some: list[Place]) -> bool:
                return bool(some) and self._verify(remedy, [*self._known, *some]).holds

            with contextlib.suppress(BudgetSpent, OutOfTries):
                minimise(extra, one_by_one(suffices))

    def _verify(self, remedy: Remedy, places: Sequence[Place]) -> Verification:
        if (applied := self._apply(remedy, places)) is None:
            return Verification(False, "it does not fit the original model")
        outputs = same_outputs(self._original, applied.model) if applied.patched else None
        if outputs and not outputs.holds:
            return outputs
        self._spend(whole=True)
        ran = self._verifier.run(applied.model, applied.options, whole=True)
        text = f"the whole model {ran.text}" + (f"; {outputs.text}" if outputs and ran.holds else "")
        verification = Verification(ran.holds, text, ran.same_failure, ran.offloaded)
        if verification.holds:
            self.found = applied, verification
        return verification

    def _apply(self, remedy: Remedy, places: Sequence[Place]) -> Applied | None:
        original = self._original
        if remedy.options:
            options = remedy.options(places)
            return Applied(remedy, original, None, options, ()) if options else None
        assert remedy.patch is not None
        patch = Patch(self._as_given, original)
        for place in places:
            remedy.patch(patch, place)
        if (patched := patch.finish()) is None:
            return None
        # The toolchain gets the patched model in the form in which it got the original.
        as_it_is = original.skeleton == self._as_given.skeleton and not original.annotated
        model = patched if as_it_is else frozen(patched, annotate=original.annotated)
        return Applied(remedy, model, patched, {}, list(dict.fromkeys(patch.touched))) if model else None
