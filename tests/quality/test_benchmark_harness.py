"""The benchmark's own instruments."""

import signal
import subprocess
from dataclasses import replace

import onnx
import pytest

from scripts.benchmark import trace
from scripts.benchmark.cases import CASES
from scripts.benchmark.generated import KINDS, generate
from scripts.benchmark.judge import judge
from scripts.benchmark.measurement import Reduction, measure
from scripts.benchmark.trace import Check, Run, Verdict
from scripts.real_models import MODELS
from scripts.samples.builder import Builder

pytestmark = pytest.mark.slow


def chain_model(path, *ops):
    net = Builder("chain")
    x = net.input("x", [1, 2, 8, 8])
    for op in ops:
        x = net.pool(x) if op == "MaxPool" else net.add(x, x) if op == "Add" else net.node(op, x)
    net.output(x)
    onnx.save(net.model(), path)
    return path


@pytest.mark.real
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not MODELS[case.host].large])
def test_a_case_fails_as_it_stands_and_a_trivial_model_passes(name, tmp_path):
    case = CASES[name]
    assert judge(case, case.model()).verdict is Verdict.TARGET
    assert judge(case, chain_model(tmp_path / "relu.onnx", "Relu")).verdict is Verdict.PASS


def test_the_flaky_fault_is_a_real_signal_in_the_runs_that_its_seed_picks(tmp_path):
    model = chain_model(tmp_path / "m.onnx", "MaxPool", "GlobalAveragePool")
    commands = [[*CASES["flaky"].toolchain(tmp_path / name, seed=1), model] for name in "ab"]
    first, second = ([subprocess.run(command).returncode for _ in range(8)] for command in commands)
    assert first == second
    assert set(first) == {0, -signal.SIGSEGV}
    assert [run.verdict is Verdict.PASS for run in trace.read(tmp_path / "a")] == [s == 0 for s in first]


def test_the_decoy_is_recorded_as_another_failure(tmp_path):
    assert judge(CASES["decoy"], chain_model(tmp_path / "m.onnx", "Add")).verdict is Verdict.OTHER


def test_an_invalid_model_is_recorded_as_such(tmp_path):
    path = chain_model(tmp_path / "m.onnx", "Relu", "Tanh")
    model = onnx.load(path)
    del model.graph.node[0]
    onnx.save(model, path)
    assert judge(CASES["one_op"], path).check is Check.INVALID


def test_figures_count_up_to_the_first_failure_of_the_final_size_and_overlap_once():
    first = Run(100, 0, Check.VALID, Verdict.TARGET, start=0, end=2)
    runs = [
        first,
        replace(first, nodes=2, verdict=Verdict.OTHER, start=1, end=3),
        replace(first, nodes=2, start=5, end=6),
        replace(first, nodes=2, start=6, end=7),
    ]
    found = measure(100, Reduction(2, 0, True), runs, wall=9)
    assert (found.runs_to_result, found.sent_to_result, found.runs, found.harness) == (3, 1.04, 4, 4)


@pytest.mark.real
@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_always_gives_the_same_fault_which_strikes_its_model_and_not_a_trivial_one(kind, tmp_path):
    case = generate(kind, 2)
    assert case.fault_arguments() == generate(kind, 2).fault_arguments()
    assert judge(case, case.model()).verdict is Verdict.TARGET
    assert judge(case, chain_model(tmp_path / "tanh.onnx", "Tanh")).verdict is Verdict.PASS
