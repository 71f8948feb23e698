"""Replay runs the installed backend, and nothing of the bundle's unless it is trusted."""

import json
import shutil
import zipfile

import pytest

import bisect_nn
from scripts.samples.triggers import standalone
from tests.support.toys import quick, small_model, toy


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    tool = toy(folder)
    return quick(small_model(), folder / "out", cmd=f"{tool} {{model}}", include=[tool]), tool


@pytest.fixture
def bundle(made, tmp_path):
    """A copy in which every script leaves a trace."""
    copy = shutil.copytree(made[0].bundle, tmp_path / "repro")
    (copy / "driver").mkdir()
    (copy / "driver/backend.toml").write_text("[names.ort]\n")
    (copy / "driver/driver.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    script = copy / "repro.sh"
    script.write_text(script.read_text().replace("set -u\n", f"set -u\n: > '{tmp_path}/ran'\n"))
    return copy


def change(bundle, part, **entries):
    report = json.loads((bundle / "report.json").read_text())
    (report[part] if part else report).update(entries)
    (bundle / "report.json").write_text(json.dumps(report))


def test_a_command_is_not_run_unasked(bundle, made, tmp_path):
    with pytest.raises(bisect_nn.InputError, match="--trust"):
        bisect_nn.replay(bundle)
    replayed = bisect_nn.replay(bundle, cmd=f"{made[1]} {{model}}")
    assert replayed.failed and replayed.same_as_bundle
    assert not (tmp_path / "ran").exists()


def test_trust_runs_the_script(bundle, tmp_path):
    replayed = bisect_nn.replay(bundle, trust=True)
    assert replayed.failed and replayed.same_as_bundle and (tmp_path / "ran").exists()


def test_a_script_that_lacks_its_program_is_no_failure(made, tmp_path):
    archive = quick(small_model(), tmp_path / "out", cmd=f"{made[1]} {{model}}").archive
    with pytest.raises(bisect_nn.ToolchainError, match="set NNBISECT_PROGRAM"):
        bisect_nn.replay(archive, trust=True)


def test_the_installed_driver_runs_and_not_the_packed_one(bundle, tmp_path):
    change(bundle, "toolchain", backend="ort", built_in=True)
    assert not bisect_nn.replay(bundle).failed
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("built_in", [True, False])
def test_a_backend_name_cannot_point_at_a_folder(bundle, tmp_path, built_in):
    change(bundle, "toolchain", backend=str(bundle / "driver"), built_in=built_in)
    with pytest.raises(bisect_nn.InputError, match="--trust"):
        bisect_nn.replay(bundle)
    assert not (tmp_path / "ran").exists()


def test_an_option_that_names_a_file_needs_trust(bundle):
    change(bundle, "toolchain", backend="ort", built_in=True, options={"backend_path": "./libplugin.so"})
    with pytest.raises(bisect_nn.InputError, match="may name a file"):
        bisect_nn.replay(bundle)


@pytest.mark.real
def test_a_real_crash_replays_from_the_zip(tmp_path):
    archive = quick(standalone("ort_layernorm_no_bias"), tmp_path / "out", max_runs=4).archive
    replayed = bisect_nn.replay(archive)
    assert replayed.failed and replayed.same_as_bundle


@pytest.mark.parametrize(
    ("part", "entries", "message"),
    [
        ("", {"format": 99}, "newer nnbisect"),
        ("", {"failure": None}, "damaged"),
        ("judging", {"timeout": -1}, "damaged"),
        ("judging", {"tolerances": [1]}, "damaged"),
        ("judging", {"match": "("}, "not a regular expression"),
    ],
)
def test_a_bad_report_is_a_clear_error(bundle, part, entries, message):
    change(bundle, part, **entries)
    with pytest.raises(bisect_nn.InputError, match=message):
        bisect_nn.replay(bundle, cmd="true {model}")


def test_a_zip_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../outside", "x")
    with pytest.raises(bisect_nn.InputError, match="outside its own folder"):
        bisect_nn.replay(tmp_path / "bad.zip")
