"""The phases of a reduction, in the user's words, and how many runs each usually takes."""

from bisect_nn.reduction.plan import Plan


class Phase:
    ORIGINAL = "running your model"
    FIND = "finding the nodes at fault"
    SIMPLIFY = "making them plain and safe to post"
    CHECK = "checking the result"
    EXPLAIN = "testing what triggers the failure"
    WORKAROUND = "looking for a workaround"


def usual_runs(plan: Plan) -> dict[str, int]:
    """In the order of the phases. These are about the medians of the benchmarks."""
    return {
        Phase.ORIGINAL: 2,
        Phase.FIND: 10,
        Phase.SIMPLIFY: 2,
        Phase.CHECK: 6,
        Phase.EXPLAIN: 10 * plan.explain,
        Phase.WORKAROUND: 5 * plan.workaround,
    }
