"""No work is lost and no verdict is stale, however a run ends."""

import json
import os
import random
import resource
import shlex
import signal
import sqlite3
import subprocess
import sys
import time

import onnx
import psutil
import pytest

import bisect_nn
from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.errors import InputError
from bisect_nn.graph.ir import walk
from bisect_nn.oracle.spot_checks import MOST_CHECKS
from tests.support.networks import residual_network
from tests.support.reducing import ops

pytestmark = pytest.mark.slow

QUICK = ["--no-backtrace", "--no-explain", "--no-workaround"]
# The spot checks, and the result without each of its two nodes.
CHECKED_AFRESH = MOST_CHECKS + 2
# It records each run, and stalls with a daemon once as many have begun as the link `gate` says.
TOOL = """#!/bin/sh
id=$(cat "$1" "$2" | cksum | cut -d' ' -f1)
echo "begun $id" >> {folder}/calls
if [ "$(grep -c begun {folder}/calls)" -gt "$(readlink {folder}/gate)" ]; then
    trap '' TERM HUP INT
    setsid sleep 300 &
    wait
fi
{mischief}
grep -q {op} "$1" && grep -q Gemm "$1" && fails=yes
{aftermath}
echo "ended $id" >> {folder}/calls
[ -z "$fails" ] || kill -SEGV $$
"""


def network(blocks=4):
    """With names in lower case, so that grep finds only op types."""
    model = residual_network(blocks, middle=lambda net, x: net.node("Softplus", x), size=4)
    walk.rename_tensors(model.graph, {name: name.lower() for name in walk.defined_in(model.graph)})
    for node in model.graph.node:
        node.name = node.name.lower()
    return model


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_goes_on_after(done, rig, unbroken):
    """It makes the runs that are left, in order. Of the others it repeats only a few checks."""
    earlier, left = unbroken.calls("ended")[:done], unbroken.calls("ended")[done:]
    resumed = rig.calls("ended")[1:]
    assert [run for run in resumed if run not in earlier] == [run for run in left if run not in earlier]
    assert 0 < len(resumed) - len(left) <= CHECKED_AFRESH


class Rig:
    """A folder with a model and a toolchain, in which the same command can be run again and again."""

    def __init__(self, folder):
        self.folder, self.out, self.scratch = folder, folder / "out", folder / "scratch"
        self.scratch.mkdir()
        self.env = {**os.environ, "TMPDIR": str(self.scratch), "RIG": str(folder)}
        onnx.save(network(), folder / "model.onnx")
        self.write_tool()
        self.stall_after(10**6)

    def write_tool(self, op="Softplus", mischief="", aftermath=""):
        tool = self.folder / "tool.sh"
        tool.write_text(TOOL.format(folder=self.folder, op=op, mischief=mischief, aftermath=aftermath))
        tool.chmod(0o755)

    def stall_after(self, runs):
        (self.folder / "gate").unlink(missing_ok=True)
        (self.folder / "gate").symlink_to(str(runs))

    def argv(self, flags):
        command = "./tool.sh {model} {inputs}"
        return [
            sys.executable,
            "-m",
            "bisect_nn",
            "model.onnx",
            "--cmd",
            command,
            "-o",
            "out",
            "--json",
            *flags,
        ]

    def start(self, flags=QUICK, **options):
        (self.folder / "calls").write_text("")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            self.argv(flags), cwd=self.folder, env=self.env, start_new_session=True, **pipes, **options
        )

    def finish(self, flags=QUICK):
        self.stall_after(10**6)
        process = self.start(flags)
        result, messages = process.communicate()
        assert process.returncode == 0, messages
        return json.loads(result)

    def calls(self, event):
        lines = (self.folder / "calls").read_text().splitlines()
        return [line.split()[1] for line in lines if line.startswith(event)]

    def until_begun(self, process, count):
        wait_for(lambda: len(self.calls("begun")) >= count or process.poll() is not None)

    def leftovers(self):
        processes = psutil.process_iter(["environ"])
        alive = [p for p in processes if (p.info["environ"] or {}).get("RIG") == str(self.folder)]
        return alive + list(self.scratch.iterdir())

    def posted(self):
        return [(self.out / "repro" / name).read_bytes() for name in ("model.onnx", "inputs.npz")]


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("unbroken"))
    assert rig.finish()["nodes_after"] == 2
    return rig


def test_20_sigkills_end_like_an_unbroken_run_and_repeat_only_checks(rig, tmp_path_factory):
    plain = Rig(tmp_path_factory.mktemp("plain"))
    # A third op makes the search long enough for so many kills.
    for each in (plain, rig):
        each.write_tool(aftermath='grep -q Relu "$1" || fails=')
    expected = plain.finish([])
    original, *needed = plain.calls("ended")
    # A run that ends in the very moment of a kill may or may not be stored. So `stored` has the runs that surely are,
    # and `at_most` counts all that may be. Planning from `at_most` leaves each start more runs than its gate allows.
    chance, stored, at_most, seen = random.Random(7), [], 0, set()
    for kills_left in range(20, 0, -1):
        # Anywhere from the first import to the last runs. The gate keeps a start from getting far past its moment.
        fair_share = max(len(needed) - at_most - 4, 0) // kills_left
        moment = chance.randint(0, min(2 * fair_share, fair_share * kills_left) + 1)
        moment += 2 if moment > 1 and stored else 0  # The first two runs after the original are spot checks.
        rig.stall_after(moment + (fair_share > 0))
        process = rig.start([])
        rig.until_begun(process, moment)
        time.sleep(chance.uniform(0, 0.05 if moment else 1))
        assert process.poll() is None, process.communicate()
        (os.killpg if kills_left % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        wait_for(lambda: not rig.leftovers())
        begun, ended = rig.calls("begun"), rig.calls("ended")
        assert begun[:1] in ([], [original])
        new, checks = (
            [run for run in ended[1 : len(begun) - 1] if (run in seen) is repeated]
            for repeated in (False, True)
        )
        assert len([run for run in checks if needed.count(run) == 1]) <= CHECKED_AFRESH
        stored += new
        at_most += len([run for run in ended[1:] if run not in seen or needed.count(run) > 1])
        seen.update(ended)
    result = rig.finish([])
    assert len(stored) > len(needed) / 3
    assert set(stored + rig.calls("ended")[1:]) <= set(needed)
    assert len(rig.calls("ended")[1:]) <= len(needed) - len(stored) + CHECKED_AFRESH
    assert rig.posted() == plain.posted()
    for key in ("culprits", "signature", "minimal", "reproduced", "kept"):
        assert result[key] == expected[key]
    assert sorted(os.listdir(rig.out)) == sorted(os.listdir(plain.out))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_best_model_in_partial_and_the_same_command_goes_on(rig, unbroken, number):
    rig.stall_after(15)
    process = rig.start()
    rig.until_begun(process, 16)
    os.killpg(process.pid, number)
    messages = process.communicate()[1]
    assert process.returncode == 130
    assert "Traceback" not in messages
    assert "do not post" in messages
    assert not rig.leftovers()
    assert not list(rig.out.glob("repro*"))
    best = ops(onnx.load(rig.out / "partial/model.onnx"))
    assert {"Softplus", "Gemm"} <= set(best)
    assert len(best) < len(network().graph.node)

    rig.finish()
    assert_goes_on_after(15, rig, unbroken)
    assert rig.posted() == unbroken.posted()
    assert not (rig.out / "partial").exists()


def test_a_full_disk_is_reported_and_the_same_command_goes_on(rig, unbroken):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))

    process = rig.start(preexec_fn=small_disk)
    messages = process.communicate()[1]
    assert process.returncode == 3
    assert "goes on where it stopped" in messages
    assert "Traceback" not in messages
    assert not list(rig.out.glob("repro*"))
    before = len(rig.calls("ended"))
    rig.finish()
    assert 3 < before <= len(unbroken.calls("ended")) - len(rig.calls("ended")) + 2 + CHECKED_AFRESH
    assert rig.posted() == unbroken.posted()


def test_a_run_that_fills_the_scratch_disk_gives_no_verdict(rig, unbroken):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=2m none {rig.scratch}"
    if subprocess.run(["env", *private, mount], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    # On a small disk, the sixth run exits quietly when it cannot write.
    fill = f'[ "$(grep -c begun {rig.folder}/calls)" != 6 ] || head -c 3000000 /dev/zero >big 2>&- || exit 0'
    rig.write_tool(mischief=fill)
    command = f"{mount} && exec {shlex.join(rig.argv(QUICK))}"
    done = subprocess.run([*private, command], cwd=rig.folder, env=rig.env, capture_output=True, text=True)
    assert done.returncode == 3
    assert "No space left" in done.stderr
    rig.finish()
    assert_goes_on_after(5, rig, unbroken)


def test_only_an_unchanged_script_and_model_reuse_verdicts(rig):
    rig.finish()
    rig.finish()
    assert len(rig.calls("ended")) <= 2 + CHECKED_AFRESH, "the original and the last check are the others"

    rig.write_tool(op="Flatten")
    assert {culprit["op_type"] for culprit in rig.finish()["culprits"]} == {"Flatten", "Gemm"}
    earlier = set(rig.calls("ended"))

    model = network()
    for tensor in model.graph.initializer:
        tensor.raw_data = onnx.numpy_helper.to_array(tensor).ravel()[::-1].tobytes()
    onnx.save(model, rig.folder / "model.onnx")
    rig.finish()
    assert len(set(rig.calls("ended")) - earlier) > 5


@pytest.mark.parametrize(
    "aftermath",
    [
        'echo junk > "$1"; chmod 0 "$1"; rm "$2"',
        'rm -rf "$PWD"',
        r"printf 'Go on? \377\376\n'; read answer; (setsid sleep 300 &)",
        '[ "$(grep -c begun "$RIG/calls")" -gt 3 ] || seq 300000',
    ],
    ids=["overwrites its model", "deletes its folder", "prompts and leaves a daemon", "floods its log"],
)
def test_an_unruly_toolchain_gives_the_same_result(rig, unbroken, aftermath):
    rig.write_tool(aftermath=aftermath)
    rig.finish()
    assert rig.posted() == unbroken.posted()
    assert (rig.folder / "model.onnx").read_bytes() == network().SerializeToString()
    assert not rig.leftovers()


def test_a_candidate_that_hangs_or_eats_memory_does_not_end_the_run(rig):
    hog = f"{sys.executable} -S -c 'import time; held = bytes(range(256)) * 2**20; time.sleep(100)'"
    count = f"$(grep -c begun {rig.folder}/calls)"
    rig.write_tool(mischief=f"case {count} in 2) trap '' TERM; sleep 100;; 3) {hog};; esac")
    assert rig.finish([*QUICK, "--timeout", "3", "--memory", "100M"])["nodes_after"] == 2
    assert not rig.leftovers()


def test_a_spent_budget_gives_a_scrubbed_bundle_marked_not_minimal(rig, unbroken):
    result = rig.finish([*QUICK, "--max-runs", "6"])
    assert len(rig.calls("begun")) <= 6
    assert not result["minimal"]
    assert any("% of its architecture" in warning for warning in result["warnings"])
    assert "not minimal" in (rig.out / "repro/report.md").read_text()
    posted = rig.posted()[0]
    assert b"block" not in posted
    assert not any(tensor.raw_data in posted for tensor in network().graph.initializer)
    assert rig.finish()["minimal"]


def test_a_second_run_on_a_folder_in_use_is_refused(rig):
    rig.stall_after(0)
    first = rig.start()
    try:
        rig.until_begun(first, 1)
        with pytest.raises(InputError, match="another nnbisect is using"):
            bisect_nn.reduce(network(), lambda _: True, output=rig.out)
    finally:
        first.terminate()
        first.communicate()
    assert first.returncode == 130


@pytest.mark.parametrize(("output", "words"), [(".", "not made by nnbisect"), ("notes.txt", "not a folder")])
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, output, words):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=words):
        bisect_nn.reduce(network(), lambda _: True, output=tmp_path / output)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_a_model_inside_the_output_folder_is_refused(unbroken):
    with pytest.raises(InputError, match="inside the output folder"):
        bisect_nn.reduce(unbroken.out / "repro/model.onnx", lambda _: True, output=unbroken.out)


def test_a_half_written_folder_never_takes_the_place_of_a_whole_one(tmp_path):
    with OutputFolder(tmp_path) as folder:
        with folder.replacing("repro") as path:
            (path / "whole").mkdir(parents=True)
        with pytest.raises(KeyboardInterrupt), folder.replacing("repro") as path:
            (path / "half").mkdir(parents=True)
            raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".nnbisect", "repro", "whole"]


def test_a_damaged_or_newer_cache_is_named(tmp_path):
    with OutputFolder(tmp_path):
        database = sqlite3.connect(tmp_path / "cache.sqlite")
        database.execute("PRAGMA user_version = 99")
        database.close()
    with pytest.raises(InputError, match="newer nnbisect"):
        bisect_nn.reduce(network(), cmd="true {model}", output=tmp_path)
    (tmp_path / "cache.sqlite").write_bytes(b"junk" * 1000)
    with pytest.raises(InputError, match="damaged"):
        bisect_nn.reduce(network(), cmd="true {model}", output=tmp_path)
