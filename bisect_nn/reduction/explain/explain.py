"""Confirm the blame and run the experiments. The most informative come first, since the runs may run out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bisect_nn.bundle.explanation import Elsewhere, Explanation, Topic
from bisect_nn.bundle.repro import Repro
from bisect_nn.failure import Verdict
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.reduction.explain import contents, declarations, operators, structure
from bisect_nn.reduction.explain.allowance import Allowance
from bisect_nn.reduction.explain.confirmation import Confirmation, confirm, not_confirmed
from bisect_nn.reduction.explain.experiments import Experiments
from bisect_nn.reduction.explain.occurrences import find_sites
from bisect_nn.reduction.explain.other_toolchains import OtherToolchains
from bisect_nn.reduction.explain.sizes import SizeExperiments

_STOPPED = not_confirmed("the search stopped early, so no node is blamed")
NOT_YET = not_confirmed("this bundle was written before that run and the experiments")
_TURNED_OFF = not_confirmed("--no-explain turned that run off")


def unexplained(repro: Repro, blame: Confirmation, elsewhere: Sequence[Elsewhere] = ()) -> Repro:
    """Add what is known without an experiment."""
    sites = find_sites(repro.model, repro.original, form_suffices=not repro.kept)
    found = Explanation(elsewhere=elsewhere, confirmation=blame.text, confirmed=blame.confirmed)
    return replace(repro, explanation=found, sites=sites)


def explain(
    repro: Repro,
    oracle: Oracle,
    redact: Callable[[str], str],
    *,
    experiment: bool,
    also: Sequence[str],
    blame: Confirmation | None = None,
) -> Repro:
    """Add what experiments show, and where the pattern stands in the original. This ends when the budget does.

    `blame` is given if it has been measured already.
    """
    model = repro.model
    elsewhere = OtherToolchains(oracle, model, redact)
    if experiment or also:
        oracle.session.progress.step("experiments", model.node_count)
    elsewhere.also(also)
    if not experiment:
        return unexplained(
            repro, blame or (_STOPPED if repro.stopped_early else _TURNED_OFF), elsewhere.found
        )

    allowance = Allowance(oracle.target.repeats)
    blame = blame or (_STOPPED if repro.stopped_early else confirm(oracle, model, repro.original, allowance))
    experiments = Experiments(oracle, model, allowance, redact)
    sizes = SizeExperiments(experiments)
    experiments.run(structure.nodes(model), most=20 if repro.minimal else 5, free=repro.minimal)
    experiments.run(contents.names(model), most=1)
    elsewhere.onnxruntime(allowance)
    experiments.run(declarations.declared_shapes(model), most=4)
    values_matter = any(
        verdict is Verdict.PASSES for _, verdict in experiments.run(contents.values(model), most=2)
    )
    sizes.step_down(values_matter)
    experiments.run(structure.outputs(model), most=3)
    experiments.run(structure.attributes(model), most=8)
    experiments.run(structure.operands(model), most=3)
    experiments.run(contents.dtypes(model), most=2)
    experiments.run(operators.opsets(model), most=1)
    sizes.step_up()
    sites = find_sites(
        model,
        repro.original,
        form_suffices=not (repro.kept or values_matter),
        capped=sizes.capped,
        experiments=None if repro.stopped_early else experiments,
        look_alikes_pass=blame.look_alikes_pass,
    )
    experiments.run(operators.trivial_ops(model), most=4)
    experiments.run(contents.settings(model), most=2)
    experiments.run(declarations.dynamic_shapes(model), most=1)

    found = Explanation(
        limits=sizes.limits,
        elsewhere=elsewhere.found,
        cut_short=allowance.cut_short,
        confirmation=blame.text,
        confirmed=blame.confirmed,
    )
    return _with_record(replace(repro, explanation=found, sites=sites), experiments)


def _with_record(repro: Repro, experiments: Experiments) -> Repro:
    order = list(Topic)
    record = sorted(
        experiments.record, key=lambda one: (one[0].topic is not Topic.NODE, order.index(one[0].topic))
    )
    passed = [variation for variation, done in record if done.result is Verdict.PASSES]
    nearest = min(passed, key=lambda one: (one.several, order.index(one.topic)), default=None)
    listed = [done for _, done in record]
    return replace(
        repro,
        explanation=replace(repro.explanation, experiments=listed, passing=nearest.text if nearest else ""),
        passing=nearest.model if nearest else None,
        experiment_models=[variation.model for variation, _ in record if variation.model],
    )
