"""A reduction that stopped early blames no node in any page of the night."""

import pytest

from bisect_nn.regress.reports.terminal import terminal
from tests.regress.rig import QUICK, Rig

pytestmark = pytest.mark.slow


def test_a_reduction_that_stopped_early_blames_nobody(tmp_path):
    rig = Rig(tmp_path, long="Abs Neg " * 10 + "Sin " + "Abs Neg " * 10)
    rig.suite.write_text(rig.suite.read_text().replace(QUICK, f"{QUICK}max_runs = 4\n"))
    rig.release("2", {"Sin": "segv"})
    night = rig.night(reduce=True)
    [cause] = night.causes
    assert cause.bundle and cause.nodes > 1 and (cause.culprits, cause.op_types) == ([], [])
    assert any("no node is blamed" in note for note in cause.notes)
    page = (rig.out / "index.html").read_text()
    assert "repro.zip" in page and "To blame" not in page
    assert f"Repro   41 -> {cause.nodes} nodes" in terminal(night, rig.out, verbose=False)
