"""`--repeat N`: several inferences in each run."""

import json
import sys

import numpy as np
import onnx
import pytest

import bisect_nn
from bisect_nn import InputError, Kind, ToolchainError
from bisect_nn.failure import Classifier, Observation, events
from bisect_nn.regress.suite import read_suite
from bisect_nn.toolchain.kinds.repeats import repeated
from scripts.toolchains import python_for
from tests.backends.vendor_kit import chain, small_conv
from tests.support.toys import SEGFAULT, quick, run_script, small_model, toy

DRIVER = """
import os
from driverkit import main

def infer(job, number):
    [x] = job.feeds().values()
    with open(os.environ["CALLS"], "a") as calls:
        calls.write("{{}}\\n".format(os.getpid()))
    wrong = number == 2 and b"Abs" in open(job.model, "rb").read()
    job.save_outputs({{job.outputs[0].name: abs(x) + wrong if b"Abs" in open(job.model, "rb").read() else x * (x > 0)}})

def run(job, _):
    {loop}

main(lambda job: None, run)
"""
IN_ONE_PROCESS = "for number in job.inferences(): infer(job, number)"
AS_RELEASED = 'infer(job, len(open(os.environ["CALLS"]).readlines()))'


def backend(folder, monkeypatch, loop):
    """A backend whose third inference of Abs is wrong, and the file that has a process id for each inference."""
    (folder / "npu").mkdir()
    (folder / "npu/backend.toml").write_text("[names.npu]\n")
    (folder / "npu/driver.py").write_text(DRIVER.format(loop=loop))
    (folder / "calls").touch()
    monkeypatch.setenv("CALLS", str(folder / "calls"))
    return folder / "npu", folder / "calls"


def every_third(folder, fault=SEGFAULT):
    """A command that fails on every third start with a Tanh."""
    count = folder / "count"
    count.touch()
    return toy(folder, f"echo >> {count}; if [ $(($(wc -l < {count}) % 3)) = 0 ]; then {fault}; fi"), count


@pytest.mark.parametrize(
    ("fault", "options"),
    [(SEGFAULT, {}), ("echo skipped", {"match": "skipped"}), ("exit 0", {"expect_file": "net.bin"})],
)
def test_a_command_is_started_again_until_it_fails(tmp_path, fault, options):
    tool, count = every_third(tmp_path, fault)
    tool.write_text(tool.read_text() + "echo built > net.bin\n")
    assert not bisect_nn.run(small_model(), cmd=f"{tool} {{model}}", repeat=2, **options).failed
    assert len(count.read_text()) == 2
    count.write_text("")
    assert bisect_nn.run(small_model(), cmd=f"{tool} {{model}}", repeat=50, **options).failed
    assert len(count.read_text()) == 3


def test_a_command_with_the_placeholder_is_started_once(tmp_path):
    tool = toy(tmp_path, f'echo "$2" >> {tmp_path}/given')
    for repeat in (7, None):
        bisect_nn.run(small_model(), cmd=f"{tool} {{model}} --runs={{repeat}}", repeat=repeat)
    assert (tmp_path / "given").read_text().split() == ["--runs=7", "--runs=1"]


def test_a_predicate_is_asked_until_it_is_true():
    answers = [False, False, True, False]
    assert bisect_nn.run(small_model(), lambda _: answers.pop(0), repeat=9).failed
    assert answers == [False]


@pytest.mark.parametrize(("loop", "processes"), [(IN_ONE_PROCESS, 1), (AS_RELEASED, 2)])
def test_any_wrong_inference_of_a_driver_makes_the_run_wrong(tmp_path, monkeypatch, loop, processes):
    folder, calls = backend(tmp_path, monkeypatch, loop)
    assert not bisect_nn.run(chain([4], "Abs"), folder, compare=True, repeat=2).failed
    assert (len(calls.read_text().split()), len(set(calls.read_text().split()))) == (2, processes)
    calls.write_text("")
    assert (
        bisect_nn.run(chain([4], "Abs"), folder, compare=True, repeat=5).signature.kind is Kind.WRONG_NUMBERS
    )


@pytest.mark.slow
def test_the_bundle_repeats_as_the_reduction_did(tmp_path, monkeypatch):
    folder, calls = backend(tmp_path, monkeypatch, IN_ONE_PROCESS)
    result = quick(chain([4], "Abs"), tmp_path / "out", backend=folder, compare=True, repeat=5, max_runs=6)
    assert json.loads((result.bundle / "report.json").read_text())["judging"]["repeat"] == 5
    assert "up to 5 times in each run" in (result.bundle / "report.md").read_text()
    done = run_script(result.archive, tmp_path, NNBISECT_PYTHON=sys.executable, CALLS=calls)
    assert done.returncode == 1 and "wrong numbers" in done.stdout and "after 1 try" in done.stdout
    assert bisect_nn.replay(result.archive, trust=True).same_as_bundle
    assert not bisect_nn.replay(result.archive, trust=True, repeat=1).failed


@pytest.mark.slow
@pytest.mark.parametrize("repeat", [6, None], ids=["repeated", "rare"])
def test_repro_sh_tries_often_enough_and_says_how_often(tmp_path, repeat):
    tool, count = every_third(tmp_path)
    count.write_text("\n\n")
    result = quick(small_model(), tmp_path / "out", cmd=f"{tool} {{model}}", repeat=repeat)
    count.write_text("")
    done = run_script(result.archive, tmp_path, NNBISECT_PROGRAM=tool)
    assert done.returncode == 139 and "after 3 tries" in done.stdout
    count.write_text("")
    toy(tmp_path, f"echo >> {count}")
    done = run_script(result.archive, tmp_path, NNBISECT_PROGRAM=tool)
    assert done.returncode == 0 and f"passed in {len(count.read_text())} tries" in done.stdout
    assert len(count.read_text()) >= 6


@pytest.mark.parametrize(("each", "hangs"), [(3, False), (0.1, True)])
def test_good_starts_that_use_up_the_timeout_are_no_hang(each, hangs):
    lengths = iter([each, each, each, 1000 if hangs else each])

    def start(left):
        seconds = next(lengths)
        ending = events.Hang("no end") if seconds > left else events.Completed()
        return Observation(0, "", min(seconds, left), [ending])

    outcome = Classifier().classify(repeated(start, 9, 10, Classifier()))
    assert (outcome.kind is Kind.HANG) == hangs and outcome.observation.seconds == pytest.approx(10)
    assert hangs or "only 3 of 9 repeats" in outcome.summary


@pytest.mark.slow
def test_good_inferences_that_use_up_the_timeout_are_no_hang(tmp_path, monkeypatch):
    folder, _ = backend(tmp_path, monkeypatch, "for _ in job.inferences(): __import__('time').sleep(0.5)")
    with pytest.raises(ToolchainError, match=r"time for only \d of 100 repeats"):
        bisect_nn.run(chain([4], "Abs"), folder, repeat=100, timeout=4)


@pytest.mark.parametrize("bad", [0, -1, 2.5, "3", True, 10**9])
def test_a_bad_count_is_refused(bad):
    with pytest.raises(InputError, match="--repeat takes a whole number"):
        bisect_nn.run(small_model(), repeat=bad)


def test_it_is_a_suite_key(tmp_path):
    onnx.save(small_model(), tmp_path / "m.onnx")
    (tmp_path / "s.toml").write_text('[[models]]\npath = "m.onnx"\n[[toolchains]]\nname = "a"\nrepeat = 4\n')
    assert read_suite(tmp_path / "s.toml").toolchains[0].config.inferences == 4


@pytest.mark.real
@pytest.mark.parametrize("name", ["ort", "ort-qnn", "mnn", "openvino"])
def test_a_real_toolchain_infers_again_in_the_same_process(name):
    result = bisect_nn.run(small_conv(), name, python=python_for(name), compare=True, repeat=200, timeout=100)
    assert not result.failed


@pytest.mark.real
def test_the_real_race_of_scatter_nd_is_seen():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 16]> g (float[4, 16] x, int64[20000, 1] at, float[20000, 16] add)'
        ' => (float[4, 16] y) { y = ScatterND <reduction = "add"> (x, at, add) }'
    )
    at = np.random.default_rng(0).integers(0, 4, (20000, 1))
    inputs = {"x": np.zeros((4, 16), "f4"), "at": at, "add": np.ones((20000, 16), "f4")}
    options = {"intra_op_num_threads": 4}
    python = python_for("ort-1.18.1")
    result = bisect_nn.run(
        model, python=python, inputs=inputs, options=options, rtol=0, atol=0.5, repeat=1000
    )
    assert result.signature.kind is Kind.WRONG_NUMBERS
