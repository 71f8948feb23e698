"""The baseline from night to night."""

import json
import signal
import sqlite3
import sys

import numpy as np
import pytest

from bisect_nn.errors import InputError
from tests.regress.rig import Rig, states, toolchain, wait_for
from tests.standins import toy

pytestmark = pytest.mark.slow


def test_every_state_and_how_long_a_run_stays_red(tmp_path):
    rig = Rig(
        tmp_path, fine="Abs", new="Sin", known="Cos", changed="Tan", fixed="Exp", flaky="Neg", lost="Erf"
    )
    rig.release("1", {"Cos": "segv", "Tan": "error: old", "Exp": "segv"})
    assert (rig.night().exit_status, len(toy.calls(rig.sdk))) == (0, 4 + 3 * 3)

    faults = {"Sin": "segv", "Cos": "segv", "Tan": "error: other"}
    rig.release("2", {**faults, "Neg": "flaky", "Erf": "undecided"})
    rig.model("added", "Erf Abs")
    night = rig.night(jobs=2)
    assert night.exit_status == 1
    assert states(night) == {
        "fine": "still passing",
        "new": "new failure",
        "known": "known failure",
        "changed": "changed failure",
        "fixed": "fixed",
        "flaky": "flaky",
        "lost": "new failure",
        "added": "undecided",
    }
    assert (night.toolchains[0].previous_version, night.toolchains[0].version) == ("toy 1", "toy 2")

    rig.release("2", faults)
    # The model that has lost its verdict is run three times, as its recovery is a change.
    assert (rig.night().exit_status, len(toy.calls(rig.sdk))) == (1, 7 + 3)
    assert rig.night(accept=True).exit_status == 0
    night = rig.night()
    assert (night.exit_status, states(night)["new"]) == (0, "known failure")
    history = next(cell.history for cell in night.cells if "new" in cell.model)
    assert [past.state.name for past in history] == ["PASSING", "NEW", "NEW", "KNOWN"]


def test_the_baseline_follows_content_and_then_names(tmp_path):
    rig = Rig(tmp_path, moved="Sin", retrained="Sin Abs")
    rig.release("1", {"Sin": "segv"})
    rig.night()
    (tmp_path / "models/moved.onnx").rename(tmp_path / "models/renamed.onnx")
    rig.model("retrained", "Sin Abs Abs")
    rig.model("added", "Sin Neg")
    assert states(rig.night()) == {
        "renamed": "known failure",
        "retrained": "known failure",
        "added": "new failure",
    }


def test_what_is_broken_stops_nothing_else_and_stays_out_of_the_baseline(tmp_path):
    rig = Rig(tmp_path, good="Abs", bad="Sin")
    (tmp_path / "models/junk.onnx").write_text("not a model")
    late = toy.release(tmp_path / "late", "1", broken=True)
    rig.write(
        toolchain() + toolchain("late", "late") + '[[toolchains]]\nname = "no"\ncmd = "false {model}"\n'
    )
    night = rig.night()
    assert night.exit_status == 3
    assert states(night, "toy") == {"good": "still passing", "bad": "still passing", "junk": "undecided"}
    assert set(states(night, "late").values()) == set(states(night, "no").values()) == {"undecided"}

    toy.release(late, "1", {"Sin": "segv"})
    rig.write(toolchain() + toolchain("late", "late"))
    night = rig.night()
    assert (night.exit_status, states(night, "late")["bad"]) == (2, "known failure")


def test_a_model_too_new_for_the_toolchain_is_not_its_failure(tmp_path):
    rig = Rig(tmp_path, recent="Abs")
    rig.release("1", max_ir=7)
    night = rig.night()
    assert (night.exit_status, states(night)) == (3, {"recent": "undecided"})
    assert "IR version 8" in night.cells[0].summary


def test_a_dead_device_does_not_take_its_pool_down(tmp_path):
    rig = Rig(tmp_path, a="Abs", b="Sin", c="Cos")
    rig.write(toolchain(more='devices = ["ssh:toy1", "ssh:toy2"]'))
    (rig.sdk / "dead-ssh:toy1").touch()
    assert set(states(rig.night()).values()) == {"still passing"}
    assert {call["device"] for call in toy.calls(rig.sdk)} == {"ssh:toy2"}


def test_a_setup_that_breaks_in_the_night_is_not_asked_again(tmp_path):
    rig = Rig(tmp_path, a="Abs", b="Sin", c="Cos")
    rig.release("1", {"Sin": "unplug"})
    night = rig.night()
    assert (night.exit_status, list(states(night).values())) == (
        3,
        ["still passing", "undecided", "undecided"],
    )
    assert len(toy.calls(rig.sdk)) == 2


@pytest.mark.parametrize(("number", "version", "runs"), [(signal.SIGKILL, "1", 2), (signal.SIGINT, "2", 4)])
def test_a_stopped_run_resumes_unless_the_toolchain_changed(tmp_path, number, version, runs):
    rig = Rig(tmp_path, a="Abs", b="Cos", c="Sin", d="Neg")
    rig.release("1", {"Sin": "wait"})
    (rig.sdk / "hold").touch()
    with rig.start() as first:
        try:
            wait_for(rig.sdk / "waiting")
            with pytest.raises(InputError, match="another nnbisect is using"):
                rig.night()
        finally:
            first.send_signal(number)
        assert "Traceback" not in first.communicate(timeout=60)[1]
    assert first.returncode == (130 if number == signal.SIGINT else -9)
    rig.release(version)
    night = rig.night()
    assert (night.night, night.headline, len(toy.calls(rig.sdk))) == (1, "baseline recorded", runs)


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    rig = Rig(tmp_path, a="Abs")
    rig.night()
    store, summary = rig.out / "results.sqlite", rig.out / "summary.json"
    summary.write_text(json.dumps({**json.loads(summary.read_text()), "format": 2}))
    with pytest.raises(InputError, match=r"summary\.json has format 2, from a newer nnbisect"):
        rig.night()
    summary.unlink()
    database = sqlite3.connect(store)
    database.execute("PRAGMA user_version = 3")
    database.close()
    for content, said in ((store.read_bytes(), "format 3, from a newer nnbisect"), (b"junk" * 99, "damaged")):
        store.write_bytes(content)
        with pytest.raises(InputError, match=said):
            rig.night()
        assert store.read_bytes() == content


BY_SAMPLE = """
import os, signal, sys, numpy
value = next(iter(numpy.load(sys.argv[2]).values())).flat[0]
if value == 101:
    sys.exit("error: not the known one")
if value == 102:
    os.kill(os.getpid(), signal.SIGTERM)
"""


def test_a_sample_with_no_verdict_does_not_hide_an_earlier_failure(tmp_path):
    rig = Rig(tmp_path, one="Abs")
    (tmp_path / "tool.py").write_text(BY_SAMPLE)
    for value in (101, 102):
        np.savez(tmp_path / f"{value}.npz", t0=np.full((2, 3), value, np.float32))
    command = f"{sys.executable} tool.py {{model}} {{inputs}}"
    rig.write(
        f'inputs = ["101.npz", "102.npz"]\n[[toolchains]]\nname = "t"\nmatch = "fusion"\ncmd = "{command}"\n'
    )
    assert states(rig.night()) == {"one": "known failure"}
