"""A quick subset of the benchmark, so that neither run counts nor result sizes can creep up."""

from statistics import median

import pytest

from scripts.benchmark import with_nnbisect
from scripts.benchmark.cases import CASES

QUICK = ("one_op", "fusion_chain", "several_heads", "two_far_nodes", "path", "decoy", "inside_if")


@pytest.mark.real
def test_the_quick_cases_end_at_their_smallest_within_the_ceilings(tmp_path_factory):
    found = {name: with_nnbisect.run(CASES[name], tmp_path_factory.mktemp(name)) for name in QUICK}
    assert {name: (m.result.nodes, m.result.same_failure, m.invalid) for name, m in found.items()} == {
        name: (CASES[name].smallest, True, 0) for name in QUICK
    }
    assert median(m.runs_to_result for m in found.values()) <= 18
    assert median(m.sent_to_result for m in found.values()) <= 3
    assert median(m.runs for m in found.values()) <= 80
    assert median(m.result.bytes for m in found.values()) <= 2000
    # A median would not notice one case getting far worse.
    assert {name: m.runs for name, m in found.items() if m.runs > 150} == {}
    assert {name: m.result.bytes for name, m in found.items() if m.result.bytes > 8000} == {}
