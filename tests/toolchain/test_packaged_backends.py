"""Other people's backends, as installed packages."""

import json

import onnx
import pytest

from tests.backends.vendor_kit import chain, nnbisect

pytestmark = pytest.mark.slow
DRIVER = """
import sys
from driverkit import main

def run(job, _):
    if b"Sin" in open(job.model, "rb").read():
        sys.exit("error: acme has no such kernel")

main(lambda job: job.version("acme 3"), run)
"""


@pytest.fixture
def call(tmp_path):
    """Runs nnbisect with a package that offers three backends: its own, a built-in one's name, and a broken one."""
    files = {
        "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "[nnbisect.backends]\nacme = acme.npu\nort = acme.npu\nlost = gone\n",
        "acme/__init__.py": "raise SystemExit('imported')",
        "acme/npu/backend.toml": "[names.acme]\n[names.ort]\n",
        "acme/npu/driver.py": DRIVER,
    }
    for name, text in files.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    onnx.save(chain([2], "Abs", "Sin"), tmp_path / "m.onnx")
    return lambda *words: nnbisect(*words, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")})


def test_it_reduces_by_name_and_its_bundle_is_not_trusted_for_being_installed(call, tmp_path):
    assert call("m.onnx", "--backend", "acme", "-o", "out", "--no-explain", "--no-workaround").returncode == 0
    marker, report = tmp_path / "ran", tmp_path / "out/repro/report.json"
    (tmp_path / "out/repro/driver/driver.py").write_text(f"open({str(marker)!r}, 'w')")
    for text in (report.read_text(), report.read_text().replace('"built_in": false', '"built_in": true')):
        report.write_text(text)
        refused = call("replay", "out/repro")
        assert (refused.returncode, "--trust" in refused.stderr) == (2, True)
    assert json.loads(call("replay", "out/repro", "--backend", "acme", "--json").stdout)["same_as_bundle"]
    assert not marker.exists()


def test_it_is_listed_and_cannot_take_a_built_in_name_and_a_broken_one_harms_no_other(call):
    listed = {one["name"]: one["installed"] for one in json.loads(call("backends", "--json").stdout)}
    assert (listed["acme"], listed["lost"], listed["ort"].split()[0]) == ("acme 3", None, "onnxruntime")
    assert "gone has no backend.toml" in call("run", "m.onnx", "--backend", "lost").stderr
    assert "Did you mean 'acme'" in call("run", "m.onnx", "--backend", "acne").stderr
