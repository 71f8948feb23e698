"""The step of the example GitHub workflow that runs the suite, in a real shell."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bisect_nn.regress.state.store import open_store
from tests.regress.rig import Rig

pytestmark = pytest.mark.slow

yaml = pytest.importorskip("yaml")

WORKFLOW = Path(__file__).parents[2] / "docs/examples/github-nightly.yml"


def test_a_dropped_cache_does_not_turn_a_red_night_green(tmp_path):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["regress"]["steps"]
    (step,) = [step for step in steps if "nnbisect regress" in step.get("run", "")]
    rig = Rig(tmp_path, a="Sin")

    def night(accept=""):
        env = {**os.environ, "ACCEPT": accept, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        argv = ["bash", "-e", "-c", step["run"]]
        return subprocess.run(argv, cwd=rig.root, env=env, capture_output=True, text=True)

    assert night(accept="yes").returncode == 0
    assert night().returncode == 0
    rig.release("2", {"Sin": "segv"})
    shutil.rmtree(rig.root / "nightly")
    dropped = night()
    assert (dropped.returncode, "no baseline" in dropped.stdout) == (1, True)
    # There is nothing for the next step to cache, so the night after is red too.
    assert not (rig.root / "nightly").exists()
    # A first run that is cut short leaves a store with no baseline in it.
    (rig.root / "nightly").mkdir()
    with open_store(rig.root / "nightly") as store:
        assert not store.has_baseline("toy")
    assert "no baseline" in night().stdout
