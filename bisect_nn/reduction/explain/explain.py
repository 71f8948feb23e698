"""Run the experiments. The most informative come first, since the budget may run out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bisect_nn.bundle.explanation import Explanation, Topic
from bisect_nn.bundle.repro import Repro
from bisect_nn.failure import Verdict
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.reduction.explain import contents, structure
from bisect_nn.reduction.explain.experiments import Experiments
from bisect_nn.reduction.explain.occurrences import find_sites
from bisect_nn.reduction.explain.other_toolchains import OtherToolchains
from bisect_nn.reduction.explain.sizes import SizeExperiments


def explain(
    repro: Repro, oracle: Oracle, redact: Callable[[str], str], *, experiment: bool, also: Sequence[str]
) -> Repro:
    """Add what experiments show, and where the pattern stands in the original. This ends when the budget does."""
    model = repro.model
    elsewhere = OtherToolchains(oracle, model, redact)
    if experiment or also:
        oracle.session.progress.step("explain", model.node_count)
    elsewhere.also(also)
    if not experiment:
        sites = find_sites(model, repro.original, (), None)
        return replace(repro, explanation=Explanation(elsewhere=elsewhere.found), sites=sites)

    experiments = Experiments(oracle, model, redact)
    sizes = SizeExperiments(experiments)
    experiments.run(structure.nodes(model), most=20 if repro.minimal else 5, free=repro.minimal)
    experiments.run(contents.names(model), most=1)
    elsewhere.onnxruntime()
    sizes.step_down()
    experiments.run(structure.outputs(model), most=3)
    experiments.run(structure.attributes(model), most=8)
    experiments.run(structure.operands(model), most=3)
    experiments.run(contents.values(model), most=2)
    experiments.run(contents.dtypes(model), most=3)
    sizes.step_up()
    sites = find_sites(model, repro.original, sizes.capped, experiments)

    order = list(Topic)
    passed = [variation for variation, done in experiments.record if done.result is Verdict.PASSES]
    nearest = min(passed, key=lambda one: (one.several, order.index(one.topic)), default=None)
    record = sorted(
        experiments.record, key=lambda one: (one[0].topic is not Topic.NODE, order.index(one[0].topic))
    )
    listed = [done for _, done in record]
    return replace(
        repro,
        explanation=Explanation(
            listed, sizes.limits, elsewhere.found, nearest.text if nearest else "", experiments.cut_short
        ),
        passing=nearest.model if nearest else None,
        needed_nodes=[one.node for one in passed if one.node is not None],
        sites=sites,
        experiment_models=[variation.model for variation, _ in record if variation.model],
    )
