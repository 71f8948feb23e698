"""plain.sh calls the SDK's own tools, for a failure on the host."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.qualcomm.rig import chain
from tests.backends.qualcomm.test_reductions import reduce, result
from tests.standins.qualcomm.layout import Fault

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("backend", "products"), [("snpe-cpu", []), ("qnn-htp", ["quantized.dlc"])])
def test_the_script_crashes_as_the_driver_did(rig, backend, products):
    rig.sdk("2.25", Fault("Neg", "segfault"))
    done = reduce(rig, rig.save(chain("Neg")), backend, "--keep-weights", "--no-backtrace")
    vendor = result(rig, backend, done)[1]["for_vendor"]
    assert (vendor["script"], list(vendor["files"]), vendor["notes"]) == ("plain.sh", products, [])
    env = {**rig.env, "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    assert subprocess.run(["sh", "plain.sh"], cwd=rig.folder / backend / "repro", env=env).returncode == 139
