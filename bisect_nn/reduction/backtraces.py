"""Get the result's native backtrace, and check with it that the crash is still the original's."""

import contextlib

from bisect_nn.failure import Kind, Outcome
from bisect_nn.failure.masking import SOURCE_LINE
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.reduction.reproducibility import REPEATS_IF_FLAKY


class Backtraces:
    def __init__(self, shrinker: Shrinker, wanted: bool) -> None:
        self._shrinker, self._oracle, self._session = shrinker, shrinker.oracle, shrinker.oracle.session
        self._possible = wanted and self._session.runner.toolchain.can_debug
        self.warnings: list[str] = []
        self._has_missed = False

    def crashes_to_expect(self, finished: bool) -> int:
        """The runs under gdb that the checks will make. There is no counting on them once one has not crashed."""
        return 0 if self._has_missed or not self._needs_gdb else 1 + (finished and self._needs_comparing)

    def start_early(self, finished: bool) -> None:
        """With several jobs, gdb runs beside the repeats."""
        if (
            self._needs_gdb
            and self._session.runner.jobs > 1
            and self._session.budget.allows(REPEATS_IF_FLAKY)
        ):
            if finished and self._needs_comparing:
                self._oracle.start_backtrace(self._oracle.target.original.model)
            self._oracle.start_backtrace(self._shrinker.best)

    def of_result(self) -> Outcome | None:
        """A failing run of the result that has native frames, if one can be had."""
        if not self._needs_gdb:
            return self._shrinker.best_outcome if self._shrinker.best_outcome.frames else None
        self._shrinker.begin("backtrace")
        return self._traced(self._shrinker.best, "gdb")

    def other_frame_of_original(self, result: Outcome) -> str:
        """The original's top frame, if two runs agree that it is not the result's and so the search slipped."""
        if result.signature is None or not self._needs_comparing:
            return ""
        first = self._frame_of_original("gdb")
        if first in ("", result.signature.frame):
            return ""
        if self._frame_of_original("gdb twice") != first:
            self.warnings.append(
                "The original crashes in different places from run to run, as with corrupt memory."
            )
            return ""
        return first

    @property
    def _needs_gdb(self) -> bool:
        return (
            self._possible
            and bool(self._oracle.target.signature.signal)
            and not self._shrinker.best_outcome.frames
        )

    @property
    def _needs_comparing(self) -> bool:
        """Whether another crash could print the same. A banner is the same for all, and only an assertion is not."""
        signature = self._oracle.target.signature
        names_its_place = signature.kind is Kind.ASSERTION and SOURCE_LINE.search(signature.cause)
        return not (signature.frame or names_its_place)

    def _frame_of_original(self, label: str) -> str:
        traced = self._traced(self._oracle.target.original.model, label)
        return traced.signature.frame if traced and traced.signature else ""

    def _traced(self, candidate: Candidate, label: str) -> Outcome | None:
        with contextlib.suppress(BudgetSpent):
            if traced := self._oracle.backtrace(candidate, label):
                return traced
        self._has_missed = True
        return None
