"""The toolchain's part in `accuracy`: runs of the model as it is, and with some layers widened."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_nn.failure import Outcome, Status
from bisect_nn.failure.accuracy import Accuracy
from bisect_nn.failure.compare import is_exact
from bisect_nn.graph.candidate import Candidate
from bisect_nn.layerwise.result import Trial
from bisect_nn.layerwise.wideners import Widen
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.session import Session
from bisect_nn.precision.expectation import Expectation
from bisect_nn.toolchain.cache_keys import measuring_scope
from bisect_nn.toolchain.check import check_model, with_control
from bisect_nn.toolchain.kinds.output_checks import expectation_for
from bisect_nn.toolchain.kinds.rounded_outputs import rounded_outputs
from bisect_nn.toolchain.setup_checks import require_verdict

USUAL_RUNS = 10
"""How many toolchain runs an analysis plans with, unless --max-runs allows more."""


@dataclass(frozen=True)
class Form:
    """The model with one of the user's samples."""

    number: int
    """The sample's number, from 1."""
    model: Candidate

    @property
    def float_model(self) -> Candidate:
        return self.model.float_form or self.model


@dataclass(frozen=True)
class Measured:
    form: Form
    outcome: Outcome
    wide: frozenset[int] = frozenset()

    @property
    def passes(self) -> bool:
        return self.outcome.status is Status.PASS

    @property
    def outputs(self) -> dict[str, Accuracy]:
        """The outputs that hold real numbers, or all if none does. Empty if the run failed in another way."""
        if not (self.passes or self.outcome.mismatch):
            return {}
        model, measured = self.form.float_model, self.outcome.observation.accuracy
        rounded, expected = rounded_outputs(model), model.expected_outputs()
        real = {
            name: one for name, one in measured.items() if not is_exact(expected[name].dtype, name in rounded)
        }
        return real or measured

    @property
    def sqnr_db(self) -> float | None:
        return min((one.sqnr_db for one in self.outputs.values()), default=None)

    @property
    def trial(self) -> Trial:
        return Trial(len(self.wide), self.form.number, self.passes, self.sqnr_db)


class Bench:
    """It counts stored runs too, so that a resumed analysis makes the very same ones."""

    def __init__(self, session: Session, scratch: Path, most_runs: int) -> None:
        self.session, self.runs_left = session, most_runs
        self._scratch, self._scope = scratch, ""

    def as_it_is(self, form: Form) -> tuple[Measured, Expectation]:
        """Raises BudgetSpent, and ToolchainError if the run has no verdict."""
        session, toolchain = self.session, self.session.runner.toolchain
        self._take_a_run()
        folder = toolchain.keeps_quantized_in = self._scratch / f"sample{form.number}"
        checked = check_model(session.runner, [(0, form.model)], session.run_afresh, control=False)
        toolchain.keeps_quantized_in = None
        if not checked.outcome.mismatch:
            with contextlib.suppress(BudgetSpent):
                checked = with_control(session.runner, checked, session.run_afresh)
        seen = require_verdict(checked.outcome).observation
        self._scope = self._scope or measuring_scope(toolchain, seen)
        return Measured(form, checked.outcome), expectation_for(
            form.model, toolchain.precision, folder, seen.events
        )

    def widened(
        self, widen: Widen, wide: Collection[int], labels: Sequence[str], form: Form
    ) -> Measured | None:
        """None if no valid model has these layers widened. `labels` name their nodes. Raises BudgetSpent."""
        if (widened := widen(wide, form.model, self._scratch)) is None:
            return None
        self._take_a_run()
        config = self.session.runner.config
        with self.session.with_config(
            replace(config, options={**config.options, **widened.options})
        ) as session:
            outcome = session.run_unless_stored(self._scope, widened.model, repr(list(labels)))
        return Measured(
            form, require_verdict(outcome) if outcome.status is Status.SETUP else outcome, frozenset(wide)
        )

    def _take_a_run(self) -> None:
        if self.runs_left <= 0:
            raise BudgetSpent
        self.runs_left -= 1
