"""Only the original's failure counts as progress."""

import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.support.networks import residual_network
from tests.support.planted import Planted, blamed
from tests.support.reducing import ops

pytestmark = pytest.mark.slow


def two_rare_ops(net, x):
    return net.node("Tanh", net.conv(net.relu(net.conv(net.node("Erf", x), 8)), 8))


MODEL = residual_network(4, two_rare_ops, size=4)

SECOND_FAULTS = {
    "another signal": "os.abort()",
    "the same signal from another place": "os.kill(os.getpid(), signal.SIGSEGV)",
    "an error": "sys.exit('ERROR: no kernel for Conv')",
}


@pytest.mark.parametrize("second", SECOND_FAULTS)
def test_the_result_shows_the_first_crash_and_the_second_is_reported(second, tmp_path):
    body = f"""
        if "Erf" in ops and "Tanh" in ops:
            os.kill(os.getpid(), signal.SIGSEGV)
        if "Conv" in ops or "Erf" in ops:  # Any search must try the Erf alone.
            {SECOND_FAULTS[second]}
    """
    result = Planted(tmp_path, MODEL, body).reduce()
    assert (blamed(result), result["signature"]["signal"]) == (["Erf", "Tanh"], "SIGSEGV")
    (other,) = result["other_failures"]
    assert {"Conv", "Erf"} & set(ops(onnx.load(Path(other["folder"], "model.onnx"))))


TWO_NATIVE_BUGS = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
static char data[1 << 20];
void fuse_erf_and_tanh(void) { *(volatile int *)0 = 1; }
void pack_conv(void) { *(volatile int *)8 = 2; }
int main(int count, char **words) {
    size_t size = fread(data, 1, sizeof data, fopen(words[1], "rb"));
    if (memmem(data, size, "\"\3Erf", 5) && memmem(data, size, "\"\4Tanh", 6)) fuse_erf_and_tanh();
    if (memmem(data, size, "\"\4Conv", 6) || memmem(data, size, "\"\3Erf", 5)) pack_conv();
}
"""


@pytest.mark.skipif(not (shutil.which("gdb") and shutil.which("cc")), reason="needs gdb and a C compiler")
def test_two_silent_segfaults_are_told_apart_by_their_frames(tmp_path):
    planted = Planted(tmp_path, MODEL, "")
    subprocess.run(
        ["cc", "-x", "c", "-o", tmp_path / "npuc", "-"], input=TWO_NATIVE_BUGS, text=True, check=True
    )
    planted.cmd = "sh -c './npuc {model}; exit $?'"
    result = planted.reduce(backtrace=True)
    assert blamed(result) == ["Erf", "Tanh"]
    assert result["signature"]["frame"] == "npuc: fuse_erf_and_tanh"
    assert [other["nodes"] for other in result["other_failures"]] == [1]


def test_match_narrows_the_failure(tmp_path):
    body = """
        if "Tanh" in ops:
            print("lowering an activation")
        sys.exit(1 if {"Erf", "Tanh"} & set(ops) else 0)
    """
    planted = Planted(tmp_path, MODEL, body)
    assert blamed(planted.reduce("--match", "lowering an act")) == ["Tanh"]
    unmatched = planted.call("--match", "never printed")
    assert unmatched.returncode == 1
    assert "--match" in unmatched.stderr


def test_a_wrong_hint_costs_runs_but_not_the_result(tmp_path):
    body = """
        if "Erf" in ops:
            sys.exit("ERROR: cannot lower the Gemm")
    """
    assert blamed(Planted(tmp_path, MODEL, body).reduce()) == ["Erf"]


def test_a_right_hint_finds_the_node_at_once(tmp_path):
    body = """
        if "Erf" in ops:
            sys.exit("ERROR: cannot lower the Erf")
    """
    planted = Planted(tmp_path, MODEL, body)
    planted.reduce()
    assert planted.runs.index(["Erf"]) == 2  # after the original and the trivial model


def test_the_original_runs_first_and_the_result_last_even_with_a_full_cache(tmp_path):
    planted = Planted(tmp_path, MODEL, 'sys.exit("Erf" in ops)')
    planted.reduce()
    before = len(planted.runs)
    planted.reduce()
    original, control, *spot_checks, last = planted.runs[before:]
    assert (original, control, last) == (ops(MODEL), ["Conv"], ["Erf"])
    verdicts = {"Erf" in run for run in planted.runs[2:before]}
    assert sorted("Erf" in run for run in spot_checks) == sorted(verdicts)


@pytest.mark.parametrize("always", ["os.abort()", "sys.exit('ERROR: no device')"])
def test_a_toolchain_that_fails_on_anything_is_a_broken_setup(always, tmp_path):
    planted = Planted(tmp_path, MODEL, always)
    done = planted.call()
    assert done.returncode == 3
    assert "setup is at fault" in done.stderr
    assert not (planted.output / "repro").exists()


def test_a_fault_in_the_trivial_models_own_op_is_not_a_broken_setup(tmp_path):
    assert blamed(Planted(tmp_path, MODEL, 'sys.exit("Conv" in ops)').reduce()) == ["Conv"]


def test_all_gives_one_bundle_for_each_cause(tmp_path):
    body = """
        if "BatchNormalization" in ops:
            os.abort()
        if "Erf" in ops:
            sys.exit("ERROR: no kernel")
        if "Flatten" in ops:
            os.abort()
    """
    result = Planted(tmp_path, MODEL, body).reduce("--all")
    causes = [result, *result["further"]]
    assert [blamed(cause) for cause in causes] == [["BatchNormalization"], ["Erf"], ["Flatten"]]
    assert [Path(cause["archive"]).name for cause in causes] == ["repro.zip", "repro-2.zip", "repro-3.zip"]
    assert all(Path(cause["archive"]).is_file() for cause in causes)
    assert result["other_failures"] == []
