"""The experiments, in order. The most telling come first, since the runs may not last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bisect_nn.explain import contents, structure
from bisect_nn.explain.elsewhere import Comparisons
from bisect_nn.explain.findings import Explanation, Result, Topic
from bisect_nn.explain.lab import Lab
from bisect_nn.explain.places import Site, find_sites
from bisect_nn.explain.sizes import Sizes
from bisect_nn.graph.candidate import Candidate
from bisect_nn.oracle import Oracle
from bisect_nn.progress import Progress


@dataclass(frozen=True)
class Study:
    explanation: Explanation
    passing: Candidate | None
    """Made from the scrubbed model, and so as safe to post as that is."""
    sites: Sequence[Site]


def study(
    oracle: Oracle,
    redact: Callable[[str], str],
    progress: Progress,
    *,
    experiment: bool,
    minimal: bool,
    also: Sequence[str],
) -> Study:
    """Of `oracle.best`, which it leaves as it is. It ends early when the budget does."""
    model = oracle.best
    comparisons = Comparisons(oracle, redact, progress)
    if experiment or also:
        progress.step("explain", model.node_count)
    comparisons.also(also)
    if not experiment:
        sites = find_sites(model, oracle.original, (), None)
        return Study(Explanation(elsewhere=comparisons.found), None, sites)

    lab = Lab(oracle, redact)
    sizes = Sizes(lab)
    lab.run(structure.nodes(model), most=20 if minimal else 5, free=minimal)
    lab.run(contents.names(model), most=1)
    comparisons.onnxruntime()
    sizes.step_down()
    lab.run(structure.outputs(model), most=3)
    lab.run(structure.attributes(model), most=8)
    lab.run(structure.operands(model), most=3)
    lab.run(contents.values(model), most=2)
    lab.run(contents.dtypes(model), most=3)
    sizes.step_up()
    sites = find_sites(model, oracle.original, sizes.capped, lab)

    order = list(Topic)
    passed = [entry for entry in lab.record if entry[0].result is Result.PASSES]
    # Raising every size at once is not one difference.
    nearest = min(
        passed,
        key=lambda entry: (entry[0].change == sizes.ALL_RAISED, order.index(entry[0].topic)),
        default=None,
    )
    experiments = sorted(
        (experiment for experiment, _ in lab.record),
        key=lambda e: (e.topic is not Topic.NODE, order.index(e.topic)),
    )
    explanation = Explanation(
        experiments, lab.limits, comparisons.found, nearest[0].change if nearest else "", lab.cut_short
    )
    return Study(explanation, nearest[1] if nearest else None, sites)
