"""Which nodes TIDL leaves on the CPU, from its files and its tables."""

import pytest

from bisect_nn import Offload
from tests.backends.tidl.kit import baited, run
from tests.backends.vendor_kit import op_types, reduce

pytestmark = pytest.mark.slow

REASON = "Layer type not supported by TIDL"


@pytest.mark.parametrize(("release", "backend"), [("9.2", "tidl"), ("11.0", "tidl"), ("11.2", "tidl-tvm")])
def test_a_run_names_the_node_and_the_reason(install, release, backend):
    model = baited("Erf")
    [erf] = [node.name for node in model.graph.node if node.op_type == "Erf"]
    offload = run(install(release), model, backend, stop_after="compile").offload
    assert Offload(offload.nodes, offload.total, offload.partitions) == Offload(3, 4, 2)
    assert [(node.name, node.op_type, node.reason) for node in offload.cpu] == [(erf, "Erf", REASON)]


def test_a_fallback_reduces_to_the_refused_node(install, tmp_path):
    settings = {"python": install("11.0").python, "stop_after": "compile", "require_offload": "all"}
    result = reduce(baited("Relu", "Erf", "Relu"), "tidl", tmp_path, **settings)
    assert (op_types(result), result.reason) == (["Erf"], REASON)


def test_an_option_without_its_prefix_gets_a_warning(install):
    result = run(install("11.0"), options={"calibration_iterations": 1}, stop_after="compile")
    assert "Did you mean 'advanced_options:calibration_iterations'?" in result.notes[0]
