"""Where a fix starts: the user's model on each sample, with the steps that its backend is known to need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bisect_nn.errors import InputError
from bisect_nn.failure import Classifier, Kind, Status
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.session import Session
from bisect_nn.repair.fixed_tensors import dynamic_inputs
from bisect_nn.repair.proof import Prover
from bisect_nn.repair.remedies.declared_shapes import DECLARE, PIN, declared
from bisect_nn.repair.remedies.splitting import split_off_open_sizes
from bisect_nn.repair.remedy import SPLIT
from bisect_nn.repair.runs import Ran, Runs
from bisect_nn.repair.shipment import Builder, Shipment
from bisect_nn.toolchain.cache_keys import fixing_scope
from bisect_nn.toolchain.check import check_model, with_control
from bisect_nn.toolchain.setup_checks import require_accelerator, require_verdict


class NothingOffloaded(Exception):
    """The model ran, but the accelerator took no node of it."""


class Start:
    def __init__(self, session: Session, given: Sequence[Candidate], allow: frozenset[str]) -> None:
        """`given` is the user's model with each sample. Steps are made on the first."""
        toolchain = session.runner.toolchain
        self._session, self._given, self._allow = session, given, allow
        self._present = partial(_with_declared_shapes, given[0]) if toolchain.static_shapes else _as_it_is
        self.builder = Builder(given[0], toolchain.options)
        samples = [model.samples[0] for model in given]
        self.prover = Prover(given[0], samples, toolchain.tolerance)

    def runs(self, classifier: Classifier | None = None, scope: str = "") -> Runs:
        classifier = classifier or self._session.runner.classifier(self._given[0])
        return Runs(self._session, classifier, scope, self._present, self._given)

    def first_run(self) -> tuple[Runs, Ran]:
        """This is run whatever is stored. Raises NothingOffloaded, and ToolchainError if the setup is at fault."""
        session, runner, shipment = self._session, self._session.runner, self._opening()
        forms = enumerate(filter(None, self.runs().forms(shipment)))
        session.progress.step("the model as it is")
        before = session.budget.runs
        try:
            checked = check_model(runner, forms, session.run_afresh, control=False)
            whole_runs = session.budget.runs - before
            if checked.outcome.is_not_exercised and runner.config.least_offload is None:
                raise NothingOffloaded
            if not checked.outcome.mismatch:
                checked = with_control(runner, checked, session.run_afresh)
            if checked.outcome.kind is Kind.FALLBACK and checked.outcome.observation.stayed_on_cpu:
                require_accelerator(
                    checked.model, lambda model: session.run_afresh(model, checked.classifier)
                )
        except BudgetSpent:
            raise InputError(
                "the budget ran out before the toolchain had finished with the model as it is. Raise --budget or "
                "--max-runs, or if the toolchain hangs, give a --timeout that is well under the budget."
            ) from None
        outcome = require_verdict(checked.outcome)
        runs = self.runs(
            replace(checked.classifier, is_known_to_run=True), fixing_scope(runner.toolchain, outcome)
        )
        runs.whole_runs = whole_runs
        if outcome.status is Status.FAIL:
            session.progress.say(f"the model fails: {outcome.summary}")
        return runs, runs.judged(shipment, checked.model, outcome, runner.toolchain.config)

    def _opening(self) -> Shipment:
        model, toolchain = self._given[0], self._session.runner.toolchain
        shipment = self.builder.build([])
        assert shipment is not None
        if not toolchain.static_shapes:
            return shipment
        cause = f"{toolchain.name} needs static shapes, declared for every tensor"
        step = replace(PIN if dynamic_inputs(model) else DECLARE, cause=cause)
        shipment = self._proved(self.builder.build([step])) or shipment
        is_static = not dynamic_inputs(shipment.model)
        if is_static and SPLIT in self._allow and (split := split_off_open_sizes(shipment.model)):
            return (
                self._proved(self.builder.build([*shipment.steps, replace(split, cause=cause)])) or shipment
            )
        return shipment

    def _proved(self, shipment: Shipment | None) -> Shipment | None:
        if shipment and not (proof := self.prover.prove(shipment)).holds:
            self._session.progress.note(f"cannot {shipment.steps[-1].change}: {proof.text}")
            return None
        return shipment


def _as_it_is(model: Candidate) -> Candidate:
    return model


def _with_declared_shapes(as_given: Candidate, model: Candidate) -> Candidate:
    """Steps need not keep the declarations up. The user's own file is never changed without a step."""
    full = None if dynamic_inputs(model) else declared(model)
    if full is None or (model.proto is as_given.proto and full.skeleton != model.skeleton):
        return model
    return replace(model if full.skeleton == model.skeleton else full, annotated=True)
