"""What commit 6b72921 wrote still opens and goes on, and what was written against it still works."""

import contextlib
import json
import shutil
import sqlite3

import pytest

from bisect_nn.regress.state.store import open_store
from bisect_nn.regress.suite import read_suite
from tests.compatibility.interface import interface
from tests.compatibility.scenarios import RELEASED, User
from tests.support.toys import run_script

NPU = ["--backend", "backend", "--sdk", "sdk"]


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def states(summary):
    return {cell["model"]: cell["state"] for cell in summary["cells"]}


@pytest.mark.slow
def test_no_name_flag_or_json_key_has_gone(user):
    released = (RELEASED / "interface.txt").read_text().splitlines()
    assert len(released) > 500
    assert set(released) - set(interface(user)) == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    "how", [NPU, ["--trust", "--sdk", "sdk"]], ids=["installed backend", "its own driver"]
)
def test_a_bundle_replays_as_the_same_failure_until_that_is_fixed(user, how):
    verdicts = []
    for release in ("2.1 Sign", "2.2 Sig", "3.0"):
        user.install_sdk(release)
        result = user.json("replay", RELEASED / "bundle.zip", *how, "--json")
        verdicts.append((result["failed"], result["same_as_bundle"]))
    assert verdicts == [(True, True), (True, False), (False, None)]


def test_a_bundles_script_still_runs(user):
    user.install_sdk("2.1 Sign")
    done = run_script(RELEASED / "bundle.zip", user.folder, NPU_SDK=user.folder / "sdk")
    assert done.returncode == 4 and "cannot lower Sign" in done.stdout


def test_a_half_finished_run_cache_saves_the_runs_that_it_saved_the_release(user):
    runs = json.loads((RELEASED / "runs.json").read_text())
    (user.folder / "half").mkdir()
    (user.folder / "half/.nnbisect").touch()
    cache = shutil.copy(RELEASED / "cache.sqlite", user.folder / "half")
    result = user.reduce_portably()
    assert [culprit["op_type"] for culprit in result["culprits"]] == ["Sign"]
    # One stored pass and one stored failure are checked afresh, which the release did not do.
    assert result["runs"] <= runs["resumed"] + 2 < runs["afresh"]
    assert sqlite3.connect(cache).execute("SELECT COUNT(DISTINCT scope) FROM runs").fetchone() == (1,)


@pytest.mark.slow
def test_a_nightly_store_goes_on_with_its_baseline_history_and_causes(user):
    user.unpack("nightly.zip", "nightly")
    before = json.loads((user.folder / "nightly/summary.json").read_text())
    user.install_sdk("2.0 Round Sign")
    third = user.night()
    assert (third["night"], third["exit_status"]) == (3, 1)
    assert states(third) == states(before)
    assert [(c["id"], c["state"], c["notes"]) for c in third["causes"]] == [
        (c["id"], c["state"], c["notes"]) for c in before["causes"]
    ]
    [signs] = [cell for cell in third["cells"] if cell["model"] == "signs"]
    assert [past["state"] for past in signs["history"]] == ["still passing", "new failure"]

    user.install_sdk("3.0 Round")
    fourth = user.night()
    assert (fourth["exit_status"], states(fourth)["signs"]) == (0, "fixed")
    assert sorted(cause["state"] for cause in fourth["causes"]) == ["fixed", "known"]


def test_a_nightly_store_of_format_1_migrates_with_every_row(user):
    def tables():
        with contextlib.closing(sqlite3.connect(user.folder / "nightly/results.sqlite")) as database:
            names = [
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            ]
            rows = {name: database.execute(f"SELECT * FROM {name}").fetchall() for name in names}
            return database.execute("PRAGMA user_version").fetchone()[0], rows

    user.unpack("nightly.zip", "nightly")
    old_format, before = tables()
    with open_store(user.folder / "nightly") as store:
        assert store.night == 3
    new_format, after = tables()
    widened = [(*row, *[None] * 5) for row in before["results"]]
    assert (old_format, new_format) == (1, 2) and widened
    assert after == {**before, "results": widened, "nights": [*before["nights"], after["nights"][-1]]}


@pytest.mark.slow
def test_a_stored_toolchain_is_read_back_to_try_a_new_repro_on_it(user):
    user.unpack("nightly.zip", "nightly")
    user.install_sdk("2.1 Round Sign Abs")
    notes = [note for cause in user.night()["causes"] for note in cause["notes"]]
    assert any(note.startswith("npuc 2.0 for npu1 is no longer installed") for note in notes)


@pytest.mark.slow
def test_a_users_backend_reduces_with_its_rules_options_and_workaround(user):
    user.install_sdk("2.0 Sign")
    options = ["--option", "flags=--out t7 --dims x 1,4", "--option", "on_cpu=n0", "--option", "extra=1"]
    result = user.json("models/sign.onnx", *NPU, *options, "--no-explain", "--no-backtrace", "--json")
    assert [culprit["name"] for culprit in result["culprits"]] == ["n6"]
    assert (result["signature"]["stage"], result["signature"]["cause"]) == ("compile", "cannot lower Sign")
    assert result["workaround"]["found"]["options"] == {"level": "1"}


def test_the_suite_keys_that_no_night_above_uses_still_read(user):
    [toolchain] = read_suite(user.folder / "unused-keys.toml").toolchains
    config = toolchain.config
    assert (config.container, config.match, config.expect_file) == ("vendor/tools:1", "cannot lower", "*.bin")
    assert (config.cmd, config.compare, config.rtol, config.atol) == ("tool {model} {outputs}", True, 0.01, 1)
