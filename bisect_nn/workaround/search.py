"""Screen each idea on the small model, and prove the promising ones on the whole."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.explain.findings import Result
from bisect_nn.explain.places import Site
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit import frozen
from bisect_nn.graph.pattern import Place
from bisect_nn.oracle import BudgetSpent, Oracle
from bisect_nn.progress import Progress
from bisect_nn.search import minimise, one_by_one
from bisect_nn.toolchain.driver import DriverToolchain
from bisect_nn.workaround.findings import Attempt
from bisect_nn.workaround.idea import Case, Idea
from bisect_nn.workaround.kinds import KINDS
from bisect_nn.workaround.patch import Patch
from bisect_nn.workaround.proof import Proof, Prover, same_outputs

# Both count tries, cached or not, so that a resumed run makes the very same ones.
FULL_TRIES, SCREENS = 6, 16
# No kind may use up the tries of those after it.
_FULL_TRIES_OF_A_KIND = 4


class OutOfTries(Exception):
    """The whole model has been run as often as it may."""


@dataclass(frozen=True)
class Applied:
    """An idea, carried out on one model."""

    idea: Idea
    model: Candidate
    """In the form that the toolchain is given."""
    patched: Candidate | None
    """As the user has it, with any dynamic shapes. None if the model is unchanged."""
    options: Mapping[str, str]
    touched: Sequence[str]


class Search:
    """Whenever it stops, `found` is proven and `tried` is true."""

    def __init__(
        self, oracle: Oracle, as_given: Candidate, sites: Sequence[Site], progress: Progress
    ) -> None:
        self._small, self._original, self._as_given = oracle.best, oracle.original, as_given
        toolchain = oracle.trials.runner.toolchain
        driver = toolchain if isinstance(toolchain, DriverToolchain) else None
        self._case = Case(
            self._small, self._original, driver.backend if driver else None, driver.options if driver else {}
        )
        self._places = [site.place for site in sites if site.result is not Result.PASSES]
        self._known = [site.place for site in sites if site.result is Result.SAME]
        self._prover = Prover(oracle, progress)
        self._full_tries, self._screens = FULL_TRIES, SCREENS
        self.found: tuple[Applied, Proof] | None = None
        self.tried: list[Attempt] = []

    def run(self) -> None:
        """Raises BudgetSpent or OutOfTries."""
        groups: set[object] = set()
        for kind in KINDS:
            floor = self._full_tries - _FULL_TRIES_OF_A_KIND
            self._screens = max(self._screens, 2)
            for idea in kind(self._case):
                if self._full_tries <= floor or self._screens <= 0:
                    break
                if idea.group in groups or not self._promising(idea):
                    continue
                groups |= {idea.group} - {None}
                self._try_in_full(idea)
                if self.found:
                    return

    def _promising(self, idea: Idea) -> bool:
        if self._full_tries <= 0:
            raise OutOfTries
        if not idea.screen:
            return True
        small, model = self._small, self._small
        if idea.patch:
            patch = Patch(small, small)
            idea.patch(patch, {at: at for at in small.index.units})
            if (built := patch.finish()) is None:
                return False
            model = (small.annotated and frozen(built, annotate=True)) or built
        self._screens -= 1
        proof = self._prover.run(model, idea.options(self._places[:1]) if idea.options else {}, whole=False)
        if not proof.holds:
            self.tried.append(Attempt(idea.text, f"the reduced model {proof.text}"))
        return proof.holds

    def _try_in_full(self, idea: Idea) -> None:
        places = self._known if idea.sparing else self._places
        proof = self._prove(idea, places)
        if proof.same_failure and len(places) < len(self._places):
            places = self._places
            proof = self._prove(idea, places)
        if not proof.holds:
            self.tried.append(Attempt(idea.text, proof.text))
        elif idea.sparing and len(places) > len(self._known):
            extra = [place for place in places if place not in self._known]

            def suffices(some: list[Place]) -> bool:
                return bool(some) and self._prove(idea, [*self._known, *some]).holds

            with contextlib.suppress(BudgetSpent, OutOfTries):
                minimise(extra, one_by_one(suffices))

    def _prove(self, idea: Idea, places: Sequence[Place]) -> Proof:
        if self._full_tries <= 0:
            raise OutOfTries
        if (applied := self._apply(idea, places)) is None:
            return Proof(False, "it does not fit the original model")
        outputs = same_outputs(self._original, applied.model) if applied.patched else None
        if outputs and not outputs.holds:
            return outputs
        self._full_tries -= 1
        ran = self._prover.run(applied.model, applied.options, whole=True)
        text = f"the whole model {ran.text}" + (f"; {outputs.text}" if outputs and ran.holds else "")
        proof = Proof(ran.holds, text, ran.same_failure, ran.offloaded)
        if proof.holds:
            self.found = applied, proof
        return proof

    def _apply(self, idea: Idea, places: Sequence[Place]) -> Applied | None:
        original = self._original
        if idea.options:
            options = idea.options(places)
            return Applied(idea, original, None, options, ()) if options else None
        assert idea.patch is not None
        patch = Patch(self._as_given, original)
        for place in places:
            idea.patch(patch, place)
        if (patched := patch.finish()) is None:
            return None
        # The toolchain gets the patched model in the form in which it got the original.
        as_it_is = original.skeleton == self._as_given.skeleton and not original.annotated
        model = patched if as_it_is else frozen(patched, annotate=original.annotated)
        return Applied(idea, model, patched, {}, list(dict.fromkeys(patch.touched))) if model else None
