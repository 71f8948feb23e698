"""Keys follow every setting that can change a verdict, and nothing else."""

import dataclasses
import hashlib
import shutil
import zipfile

import pytest

from bisect_nn.failure import Classifier
from bisect_nn.toolchain.cache_keys import cache_scope, nightly_stamp
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds import driverkit_identity, toolchain_for
from bisect_nn.toolchain.registry import manifest
from tests.compatibility.scenarios import RELEASED
from tests.oracle.fakes import FakeToolchain, fails

CHANGES = {
    "backend": "mnn",
    "cmd": "tool {model}",
    "python": "python3.8",
    "options": {"level": "1"},
    "stop_after": "compile",
    "devices": ("adb",),
    "device_wait": 5.0,
    "run_cmd": "app",
    "container": "sdk:1",
    "sdk": "sdk",
    "match": "bad",
    "expect_file": "*.bin",
    "compare": True,
    "rtol": 0.1,
    "atol": 0.1,
    "timeout": 9.0,
    "memory": 1 << 30,
    "base": "/elsewhere",
    "repeat": 5,
    "cache_key": "2.28",
    "ignore_child_deaths": True,
    "require_offload": "90%",
    "min_sqnr": 0.0,
    "min_cosine": 0.99,
    "precision": "float16",
    "warm": False,
    "install": "1.2",
    "produces": "out.onnx",
    "ask": "out/ask",
}
LEAVE_STORED_RUNS_VALID = {"backend", "device_wait", "match", "timeout", "base"}


def scope(**settings):
    return cache_scope(FakeToolchain(None, **settings), Classifier().classify(fails()))


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(Config)])
def test_a_setting_is_in_the_keys_unless_it_cannot_change_a_run(name):
    usual = {"cmd": CHANGES["cmd"]} if name == "produces" else {}
    changed = {**usual, name: CHANGES[name]}
    assert (scope(**changed) == scope(**usual)) == (name in LEAVE_STORED_RUNS_VALID)
    assert (nightly_stamp("f", "1", Config(**changed)) == nightly_stamp("f", "1", Config(**usual))) == (
        name == "devices"
    )


def test_a_nights_stamp_is_what_the_release_computed():
    config = Config(backend="ort", options={"level": "1"}, devices=("adb",), timeout=60.0, base="/suite")
    assert (
        nightly_stamp("f", "ort 1.22", config)
        == "16db005fc5e8067f6021fa7c44521fb72bb8468057174039505b82a3b4184c28"
    )


def test_driverkit_counts_as_the_released_one_whatever_its_files_now_hold(tmp_path, monkeypatch):
    with zipfile.ZipFile(RELEASED / "bundle.zip") as bundle:
        kit = [name for name in bundle.namelist() if "/driverkit/" in name]
        released = {name.rpartition("/")[2]: hashlib.sha256(bundle.read(name)).hexdigest() for name in kit}
    assert {
        path.name: value for path, value in driverkit_identity.driverkit_identity(True).items()
    } == released

    shared = shutil.copytree(manifest.SHARED, tmp_path / "shared")
    for module in (manifest, driverkit_identity):
        monkeypatch.setattr(module, "SHARED", shared)
    backend = shutil.copytree(RELEASED / "backend", tmp_path / "backend")
    fingerprints = []
    for edited in (tmp_path / "nothing", shared / "driverkit/job.py", backend / "driver.py"):
        with edited.open("a") as file:
            file.write("# an edit\n")
        fingerprints.append(toolchain_for(Config(backend=str(backend))).fingerprint())
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
