"""Measure a model on the toolchain, rank its layers on the CPU, and search for the least to widen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.errors import InputError
from bisect_nn.failure.accuracy import Fault
from bisect_nn.graph.reference.errors import EvaluationError
from bisect_nn.layerwise import files
from bisect_nn.layerwise.bench import Bench, Form, Measured
from bisect_nn.layerwise.layers import Link
from bisect_nn.layerwise.least_to_widen import Goal, Search
from bisect_nn.layerwise.meter import Meter
from bisect_nn.layerwise.ranking import noise_by_layer, noise_by_link, ranked
from bisect_nn.layerwise.result import Layer, Widening
from bisect_nn.layerwise.samples import Samples
from bisect_nn.layerwise.seams import Seams
from bisect_nn.layerwise.study import Study, study_of
from bisect_nn.layerwise.verdict import verdict_on
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.text.units import counted

_CONFIRMED_LAYERS = 3
# Without a target, layers are told apart down to this share of the model's noise.
_SHARE_THAT_MATTERS = 0.2


class Analysis:
    """`report` is whole after each step, so it stands wherever the budget ends."""

    def __init__(self, bench: Bench, samples: Samples, has_float_model: bool, folder: OutputFolder) -> None:
        self._bench, self._has_float_model, self._folder = bench, has_float_model, folder
        self._searched, self._held_out = list(samples.searched), list(samples.held_out)
        session = bench.session
        self._toolchain, self._progress, config = (
            session.runner.toolchain,
            session.progress,
            session.runner.config,
        )
        limits = config.min_sqnr, config.min_cosine
        self._goal = None if limits == (None, None) else Goal(*limits)
        self._progress.step("the model as it is")
        try:
            self._subject, self._expectation = bench.as_it_is(self._searched[0])
        except BudgetSpent:
            raise InputError(
                "the budget ran out before the toolchain had finished. Raise --budget."
            ) from None
        self.report = verdict_on(self._subject, self._expectation)
        self.profile: list[tuple[str, str, float]] = []
        """Each layer's name, op type and the outputs' noise when only it is rounded, in the graph's order."""

    def run(self, confirm_ranking: bool = True) -> None:
        try:
            if self._subject.outputs:
                self._measure_other_samples()
                self._study(confirm_ranking)
        except BudgetSpent:
            self._progress.note(
                "the budget ran out before the analysis had ended. The same command goes on from here"
            )
        except EvaluationError as error:
            self._progress.note(
                f"the analysis ended early, as the simulation does not run on the CPU: {error}"
            )
        if tie := self._subject.outcome.observation.tie_note:
            self._progress.note(tie)

    def _measure_other_samples(self) -> None:
        """The subject is the first sample that fails, or else the worst."""
        for form in (*self._searched[1:], *self._held_out):
            if not self._subject.passes:
                return
            measured, expectation = self._bench.as_it_is(form)
            if not measured.passes or (measured.sqnr_db or 0) < (self._subject.sqnr_db or 0):
                self._subject, self._expectation = measured, expectation
                self.report = verdict_on(measured, expectation)

    def _study(self, confirm_ranking: bool) -> None:
        form, note = self._subject.form, self._progress.note
        self._held_out = [other for other in self._held_out if other is not form]
        self._searched = [form, *(other for other in self._searched if other is not form)]
        study = study_of(form, self._expectation, self._toolchain, self._has_float_model, note)
        if study is None or not self._subject.outputs:
            return
        layers, samples = study.layers, [one.model.samples[0] for one in self._searched]
        self._progress.step(f"ranking {counted(len(layers), 'layer')} on the CPU")
        with Meter.open(layers, samples, self._bench.session.budget) as meter:
            goal = self._goal if not self._subject.passes else None
            matters = _SHARE_THAT_MATTERS * meter.noise(layers.rounded_tensors(()))
            noises = noise_by_link(layers, meter, min(matters, goal.noise) if goal else matters)
            rows = ranked(layers, meter, noises)
            listed = [Layer(study.nodes_of(at), layers.op_type(at), gain, alone) for at, gain, alone in rows]
            self.report = replace(self.report, layer_count=len(layers), layers=listed)
            totals = enumerate(noise_by_layer(layers, noises))
            self.profile = [(layers.labels([at])[0], layers.op_type(at), noise) for at, noise in totals]
            if goal and study.widen:
                self._search(study, meter, goal, noises)
            elif goal:
                note(
                    f"no set of layers is searched for, as {self._toolchain.name} has no way to widen one here"
                )
        if study.widen and confirm_ranking:
            self._confirm(study, [at for at, _, _ in rows[:_CONFIRMED_LAYERS]])

    def _widened(self, study: Study, wide: Collection[int], form: Form) -> Measured | None:
        assert study.widen is not None
        return self._bench.widened(study.widen, wide, study.layers.labels(wide), form)

    def _search(self, study: Study, meter: Meter, goal: Goal, noises: Mapping[Link, float]) -> None:
        def simulate(wide: frozenset[int]) -> list[float]:
            rounded = study.layers.rounded_tensors(wide)
            return [goal.shortfall(meter.accuracy(rounded, at)) for at in range(meter.sample_count)]

        self._progress.step("the least to widen")
        if self.report.cause is Fault.TOOLCHAIN and simulate(frozenset())[0] <= 1:
            self._progress.note(
                "no set of layers is searched for, as the precision alone would meet the target"
            )
            return
        unwidened = goal.shortfall(self._subject.outputs.values())
        search = Search(
            noises,
            goal,
            unwidened,
            simulate,
            lambda wide: self._widened(study, wide, self._subject.form),
            Seams(study.layers),
        )
        search.run(self._bench.runs_left - len(self._held_out))
        self.report = replace(self.report, trials=[run.trial for run in search.runs])
        if search.best is None:
            self._progress.note(_why_none(search))
            return
        self.report = replace(self.report, widening=self._written(study, search.best, search.is_finished))
        for form in self._held_out:
            if (checked := self._widened(study, search.best.wide, form)) and (found := self.report.widening):
                self.report = replace(
                    self.report, widening=replace(found, held_out=[*found.held_out, checked.trial])
                )

    def _written(self, study: Study, best: Measured, is_finished: bool) -> Widening:
        assert study.widen is not None and best.sqnr_db is not None
        options, options_file, model = files.write_widened(
            self._folder, study.widen, best.wide, best.form.model
        )
        cosine = min(one.cosine for one in best.outputs.values())
        nodes, offload = study.layers.labels(best.wide), best.outcome.observation.offload
        return Widening(
            len(best.wide),
            nodes,
            best.sqnr_db,
            cosine,
            options,
            options_file,
            model,
            is_finished,
            offload=offload,
        )

    def _confirm(self, study: Study, best: Sequence[int]) -> None:
        """Measure the gain of the first layers on the toolchain, with the runs that are left."""
        self._progress.step("the best layers on the toolchain")
        for place, layer in enumerate(best[: self._bench.runs_left]):
            measured = self._widened(study, study.layers.with_readers(layer), self._subject.form)
            if measured and measured.sqnr_db is not None and self._subject.sqnr_db is not None:
                listed = list(self.report.layers)
                listed[place] = replace(
                    listed[place], toolchain_gain_db=round(measured.sqnr_db - self._subject.sqnr_db, 2)
                )
                self.report = replace(self.report, layers=listed)


def _why_none(search: Search) -> str:
    if not search.runs:
        return "no run was left to search for a set of layers to widen"
    if not (measured := [run for run in search.runs if run.sqnr_db is not None]):
        return f"no set of wider layers gave numbers on the toolchain: {search.runs[-1].outcome.summary}"
    best = max(measured, key=lambda run: run.sqnr_db or 0)
    return (
        f"no set of wider layers was found that meets the target. The best, of {counted(len(best.wide), 'layer')}, "
        f"has {best.sqnr_db:.1f} dB: {best.outcome.reason or best.outcome.summary}"
    )
