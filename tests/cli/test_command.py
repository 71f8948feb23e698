import json
import re
import subprocess
import sys

import pexpect
import pytest

import bisect_nn
from tests.support.networks import residual_network
from tests.support.planted import NNBISECT, ONLY_REDUCE, Planted

pytestmark = pytest.mark.slow

MODEL = residual_network(2, lambda net, x: net.node("Erf", x), size=4)
CRASH = 'if "Erf" in ops: os.abort()'


def call(*arguments):
    return subprocess.run([*NNBISECT, *map(str, arguments)], capture_output=True, text=True)


def test_the_summary_goes_to_stdout_and_plain_progress_to_stderr(tmp_path):
    done = Planted(tmp_path, MODEL, CRASH).call("--no-backtrace")
    assert done.returncode == 0
    for fact in ("21 nodes", "-> 1 node", "SIGABRT", "Erf '/Erf'", "repro.zip"):
        assert fact in done.stdout
    assert "nodes left" in done.stderr
    assert "\r" not in done.stderr


def test_a_terminal_gets_one_live_line(tmp_path):
    planted = Planted(tmp_path, MODEL, CRASH)
    arguments = [str(planted.model), "--cmd", planted.cmd, "-o", str(planted.output), *ONLY_REDUCE]
    screen = (
        pexpect.spawn(NNBISECT[0], [*NNBISECT[1:], *arguments, "--no-backtrace"], timeout=120).read().decode()
    )
    assert re.search(r"\rfinding the nodes at fault: 21 nodes left, 2 runs, about \d+ to go \[", screen)


def test_run_exits_by_the_verdict(tmp_path):
    planted = Planted(tmp_path, MODEL, CRASH)
    failing = call("run", planted.model, "--cmd", planted.cmd, "--json")
    assert (failing.returncode, json.loads(failing.stdout)["signature"]["signal"]) == (1, "SIGABRT")
    assert call("run", planted.model, "--cmd", "true {model}").returncode == 0
    assert call("run", planted.model, "--cmd", "no-such-program {model}").returncode == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backend", "snpe-gup"], "Did you mean 'snpe-gpu'"),
        (["--cmd", "tool"], "{model}"),
        (["--cmd", "true {model}", "--backend", "ort"], "cannot be combined"),
        (["--timeout", "soon"], "not a duration"),
        (["--match", "("], "not a regular expression"),
        (["--option", "opt_level"], "KEY=VALUE"),
        (["--device", "adb"], "does not take --device"),
        (["--max-runs", "1"], "--max-runs"),
    ],
)
def test_bad_usage_gets_exit_2_and_a_sentence(arguments, message, tmp_path):
    planted = Planted(tmp_path, MODEL, CRASH)
    done = call(planted.model, "-o", planted.output, *arguments)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert not planted.output.exists()


def test_backends_lists_what_is_installed_and_what_each_was_tested_against():
    rows = {row["name"]: row for row in json.loads(call("backends", "--json").stdout)}
    assert rows["ort"]["installed"].startswith("onnxruntime")
    assert "stand-in" in rows["snpe-gpu"]["tested_against"]
    assert all(row["tested_against"] and row["summary"] for row in rows.values())


def test_doctor_takes_a_trivial_model_through_every_stage():
    done = call("doctor", "--backend", "ort")
    assert (done.returncode, "load, run" in done.stdout) == (0, True)


def test_the_public_names_are_these_and_all_import():
    assert {name for name in bisect_nn.__all__ if getattr(bisect_nn, name)} >= {
        *(
            "reduce",
            "run",
            "replay",
            "Reduction",
            "RunResult",
            "Culprit",
            "OtherFailure",
            "Signature",
            "Kind",
        ),
        *("NnbisectError", "InputError", "ToolchainError", "NoFailureError", "Interrupted", "__version__"),
    }


def test_the_command_starts_without_loading_onnx_or_numpy():
    code = "import sys, bisect_nn.cli; print(sorted({'onnx', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
