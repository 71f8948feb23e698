"""The cheapest cases of the field benchmark, from the real toolchain's failure to the last claim."""

import pytest

from bisect_nn.errors import ToolchainError
from scripts.field import measurement, shipping
from scripts.field.cases import CASES
from scripts.field.smallest import smallest_count
from scripts.field.tables import RUN_LIMIT
from scripts.toolchains import FIELD, base_python

pytestmark = [pytest.mark.slow, pytest.mark.real]


def installable(name):
    case = CASES[name]
    try:
        base_python(FIELD[case.toolchain.environment][0])
    except ToolchainError as missing:
        pytest.skip(str(missing))
    return case


@pytest.mark.parametrize(
    "name", ["cv_slice_flip", "tract_slice_bcast", "tract_cls_raw", "ort_skipln_backend"]
)
def test_a_real_failure_ends_at_its_smallest_and_every_claim_holds(name, tmp_path):
    case = installable(name)
    measurement.reduce(case, tmp_path)
    found = measurement.measure(case, tmp_path)
    assert found.status == 0, (tmp_path / "log.txt").read_text()
    assert (found.same_failure, found.nodes, found.minimal) == (True, smallest_count(name), True)
    assert found.starts <= found.runs <= RUN_LIMIT
    assert found.starts > 0 or case.backend
    assert found.of_kind("experiment")
    assert [claim for claim in found.claims if not claim.holds] == []
    assert measurement.load(tmp_path) == found


@pytest.mark.parametrize(
    ("name", "kind"), [("tract_silero", "inline"), ("tract_cls_raw", "pin"), ("ort_skipln_gamma", "no-op")]
)
def test_a_real_model_ships_where_onnxsim_alone_does_not_help(name, kind, tmp_path):
    found = shipping.ship(installable(name), tmp_path)
    assert (found.ships, found.kinds, found.baseline) == (True, [kind], False) and found.whole_runs <= 6
