"""A quick subset of the benchmark, so that neither run counts nor result sizes can creep up."""

import pytest

from scripts.benchmark import with_nnbisect
from scripts.benchmark.cases import CASES

pytestmark = pytest.mark.slow

# Runs to the result, nodes sent by then over the model's, all runs, and bytes: a little above the benchmark's.
CEILINGS = {
    "one_op": (9, 1.6, 30, 400),
    "fusion_chain": (15, 1.8, 30, 600),
    "several_heads": (13, 3.2, 24, 300),
    "two_far_nodes": (17, 2.0, 26, 300),
    "path": (23, 4.5, 39, 300),
    "decoy": (15, 3.0, 24, 400),
    "inside_if": (13, 2.0, 19, 300),
}


@pytest.mark.real
@pytest.mark.parametrize("name", CEILINGS)
def test_a_quick_case_ends_at_its_smallest_within_its_ceilings(name, tmp_path):
    found = with_nnbisect.run(CASES[name], tmp_path, "--no-explain")
    assert (found.result.nodes, found.result.same_failure, found.invalid) == (CASES[name].smallest, True, 0)
    measured = found.runs_to_result, found.sent_to_result, found.runs, found.result.bytes
    assert all(figure <= ceiling for figure, ceiling in zip(measured, CEILINGS[name], strict=True)), measured
    assert found.result.zipped < 100_000
