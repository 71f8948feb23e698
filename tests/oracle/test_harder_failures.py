"""Flaky failures, hangs, wrong numbers, budgets and parallel runs."""

import itertools
import random
import sys
import textwrap

import onnx
import pytest

import bisect_nn
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.reduction import minimize
from bisect_nn.reduction.passes.sizes import shrink_sizes
from tests.support.networks import random_network, residual_network
from tests.support.planted import Planted, blamed
from tests.support.reducing import Reduced, chain, ops
from tests.support.toys import quick, toy

pytestmark = pytest.mark.slow

MODEL = residual_network(4, lambda net, x: net.node("Tanh", net.node("Erf", x)), size=4)


def sometimes(rate, seed):
    draw, fault = random.Random(seed), chain("Erf", "Tanh")
    return lambda model: fault(model) and draw.random() < rate


def test_a_flaky_failure_is_noticed_measured_and_reduced(tmp_path):
    reduced = [Reduced(MODEL, sometimes(0.7, seed), tmp_path) for seed in range(5)]
    assert [each.ops for each in reduced] == [["Erf", "Tanh"]] * 5
    # Nine failures and no pass, which hide the flakiness, come up once in 25 times.
    noticed = [each.result for each in reduced if any("flaky" in note for note in each.result.notes)]
    assert len(noticed) >= 4
    assert all(0 < result.reproduced[0] < result.reproduced[1] for result in noticed)


def once_in(runs):
    calls, fault = itertools.count(), chain("Erf", "Tanh")
    return lambda model: fault(model) and next(calls) % runs == 0


def test_a_rare_failure_is_searched_with_as_many_passes_as_it_needs(tmp_path):
    reduced = Reduced(MODEL, once_in(9), tmp_path)
    assert reduced.ops == ["Erf", "Tanh"] and reduced.result.minimal
    assert any("--repeat" in note for note in reduced.result.notes)


def test_a_failure_too_rare_to_search_on_is_not_called_minimal_and_blames_nobody(tmp_path):
    result = Reduced(MODEL, once_in(40), tmp_path, keep_weights=True, keep_names=True).result
    assert not result.minimal and not result.culprits
    assert any("too rare" in warning for warning in result.warnings)


def test_a_flaky_reduction_that_is_started_again_loses_no_ground_and_its_bundle_replays(tmp_path):
    body = """
        # The first run of all fails, and after it one in eight of those that can.
        if "Erf" in ops and (run == 1 or random.Random(run).random() < 1 / 8):
            sys.exit("error: a race")
    """
    planted = Planted(tmp_path, MODEL, body)
    first = planted.reduce()
    before = len(planted.runs)
    second = planted.reduce()
    assert blamed(first) == blamed(second) == ["Erf"]
    whole, trivial = ops(MODEL), ["Conv"]
    assert all(run in (whole, trivial, ["Erf"]) for run in planted.runs[before:])
    assert all(bisect_nn.replay(second["bundle"], cmd=planted.cmd).same_as_bundle for _ in range(3))


def test_a_hang_on_a_slow_toolchain_gives_a_bundle_within_the_budget(tmp_path):
    body = """
        time.sleep(600 if "Erf" in ops else 0.8)
    """
    planted = Planted(tmp_path, MODEL, body)
    result = planted.reduce("--timeout", "3s", "--budget", "25s")
    assert result["nodes_after"] < result["nodes_before"]
    assert any("may be slow and not hung" in warning for warning in result["warnings"])


def test_a_model_that_never_fails_says_so(tmp_path):
    with pytest.raises(bisect_nn.NoFailureError, match="does not fail"):
        Reduced(MODEL, lambda model: False, tmp_path)


def test_a_hang_pays_the_full_timeout_only_first_and_last(tmp_path):
    body = """
        if "Erf" in ops:
            time.sleep(5)
            print(run, file=open(__file__ + ".long", "a"), flush=True)
            time.sleep(600)
    """
    planted = Planted(tmp_path, MODEL, body)
    result = planted.reduce("--timeout", "6s")
    assert (blamed(result), result["signature"]["kind"]) == (["Erf"], "hang")
    assert (tmp_path / "tool.py.long").read_text().split() == ["1", str(len(planted.runs))]


def test_a_slow_part_is_not_taken_for_the_hang(tmp_path):
    body = """
        time.sleep(600 if "Tanh" in ops and "Erf" in ops else 1.2 if "Erf" in ops else 0)
    """
    small = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] z) { y = Erf(x)  z = Tanh(y) }'
    )
    assert blamed(Planted(tmp_path, small, body).reduce("--timeout", "6s")) == ["Erf", "Tanh"]


def test_a_result_that_was_seen_to_end_is_no_hang_even_when_the_budget_is_spent(tmp_path, monkeypatch):
    def spent(problem):
        raise BudgetSpent

    monkeypatch.setattr(minimize, "SMALLER_PARTS", [spent])
    script = toy(tmp_path, 'grep -aq Neg "$1" && sleep 600; sleep 1.3')
    small = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] z) { y = Neg(x)  z = Tanh(y) }'
    )
    result = quick(small, tmp_path / "out", cmd=f"{script} {{model}}", timeout=6)
    assert ops(onnx.load(result.model)) == ["Neg", "Tanh"]
    assert result.reproduced[0] == result.reproduced[1]


def test_a_hang_keeps_its_sizes_if_the_budget_ends_while_they_shrink(tmp_path, monkeypatch):
    def spent(problem):
        raise BudgetSpent

    monkeypatch.setattr(minimize, "SMALLER_PARTS", [shrink_sizes, spent])
    script = toy(tmp_path, '[ "$(wc -c <"$2")" -gt 4000 ] && sleep 600; sleep 1.3')
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1000] x) => (float[1000] z) { z = Tanh(x) }'
    )
    result = quick(model, tmp_path / "out", cmd=f"{script} {{model}} {{inputs}}", timeout=3)
    assert onnx.load(result.model).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1000
    assert result.runs <= 6, "no run is spent on finding that a smaller one is only slow"


@pytest.mark.parametrize("budget", [None, 60])
def test_a_size_that_hung_only_under_an_outgrown_timeout_is_not_taken_for_a_flaky_hang(tmp_path, budget):
    by_size = 'n=$(wc -c <"$2"); [ $n -gt 4000 ] && sleep 600; [ $n -gt 1100 ] && sleep 1; [ $n -gt 350 ] && sleep 0.4'
    script = toy(tmp_path, f"{by_size}; true")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1000] x) => (float[1000] z) { z = Tanh(x) }'
    )
    result = quick(model, tmp_path / "out", cmd=f"{script} {{model}} {{inputs}}", timeout=8, budget=budget)
    assert onnx.load(result.model).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1000
    assert not any("flaky" in note for note in result.notes)


def test_a_compile_that_is_only_slow_is_not_a_hang(tmp_path):
    planted = Planted(tmp_path, MODEL, "time.sleep(len(ops) / 10)")
    done = planted.call("--timeout", "2s")
    assert done.returncode == 1
    assert "slow, not hung" in done.stderr


def test_a_candidate_that_times_out_is_neither_a_pass_nor_proof_of_minimality(tmp_path):
    body = """
        if ops == ["Erf"]:
            time.sleep(600)
        sys.exit("Erf" in ops and "Tanh" in ops)
    """
    result = Planted(tmp_path, MODEL, body).reduce("--timeout", "2s")
    assert blamed(result) == ["Erf", "Tanh"]
    assert not result["minimal"]


SLOPPY_RUNTIME = """
import sys, numpy, onnx, onnxruntime
model = onnx.load(sys.argv[1])
for node in model.graph.node:
    if node.op_type == "Erf":
        node.op_type = sys.argv[4]
session = onnxruntime.InferenceSession(model.SerializeToString())
outputs = session.run(None, dict(numpy.load(sys.argv[2])))
numpy.savez(sys.argv[3], *(output.astype("float16") for output in outputs))
"""


@pytest.mark.parametrize(("instead", "kind"), [("Cos", "wrong numbers"), ("Log", "NaN")])
def test_wrong_results_reduce_to_the_wrong_op_and_not_to_rounding(instead, kind, tmp_path):
    (tmp_path / "runtime.py").write_text(SLOPPY_RUNTIME)
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]> g (float[2,8] x) => (float[2,8] z) {
            a = Exp(x)  b = Neg(a)  c = Erf(b)  d = Mul(c, a)  z = Tanh(d) }"""
    )
    cmd = f"{sys.executable} {tmp_path}/runtime.py {{model}} {{inputs}} {{outputs}} {instead}"
    result = bisect_nn.reduce(
        model, cmd=cmd, rtol=1e-4, output=tmp_path / "out", explain=False, workaround=False
    )
    assert ([culprit.op_type for culprit in result.culprits], result.signature.kind) == (["Erf"], kind)


@pytest.mark.parametrize("limit", [3, 5, 9])
def test_a_budget_is_never_exceeded_and_still_gives_a_scrubbed_bundle(limit, tmp_path):
    reduced = Reduced(MODEL, chain("Erf", "Tanh"), tmp_path, max_runs=limit)
    assert len(reduced.shown) <= limit
    assert not reduced.result.minimal
    assert "of its architecture" in reduced.result.warnings[0]
    assert not any(node.name.startswith("/") for node in reduced.model.graph.node)


@pytest.mark.parametrize("seed", range(3))
def test_parallel_runs_end_like_plain_ones(seed, tmp_path):
    model = random_network(seed)
    needed = set(random.Random(seed).sample(ops(model), 2))
    results = []
    for jobs in ("1", "3"):
        (folder := tmp_path / jobs).mkdir()
        planted = Planted(folder, model, f"time.sleep(random.random() / 30); sys.exit({needed} <= set(ops))")
        assert set(blamed(planted.reduce("-j", jobs))) == needed
        results.append(
            [(planted.output / "repro" / name).read_bytes() for name in ("model.onnx", "inputs.npz")]
        )
    assert results[0] == results[1]


def test_a_last_check_that_the_budget_cuts_short_loses_no_work(tmp_path):
    planted = Planted(tmp_path, MODEL, 'if "Erf" in ops and run != 5: os.abort()')
    stopped = planted.call("--max-runs", "5", "--no-backtrace")
    assert (stopped.returncode, "goes on from here" in stopped.stderr) == (2, True)
    first = planted.runs[1:3]
    assert blamed(planted.reduce()) == ["Erf"]
    # After the original come the spot checks of one stored pass and one stored failure.
    assert not any(run in first for run in planted.runs[8:] if len(run) > 2)


def test_wrong_numbers_that_differ_from_run_to_run_are_not_trusted_to_pass_once(tmp_path):
    script = tmp_path / "racy.py"
    script.write_text(
        textwrap.dedent("""
        import random, sys
        from pathlib import Path
        import numpy as np, onnx, onnxruntime
        model, inputs, outputs = sys.argv[1:]
        session = onnxruntime.InferenceSession(model)
        names = [output.name for output in session.get_outputs()]
        values = session.run(names, dict(np.load(inputs)))
        # The race loses a different amount each time, and nothing in the first run at any other opset.
        spared = Path(__file__).with_suffix(".spared")
        if onnx.load(model).opset_import[0].version != 17 and not spared.exists():
            spared.touch()
        elif "Erf" in str(onnx.load(model).graph):
            values = [value + 50 + 50 * random.random() for value in values]
        np.savez(outputs, **dict(zip(names, values)))
        """)
    )
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] z) { z = Erf(x) }'
    )
    command = f"{sys.executable} {script} {{model}} {{inputs}} {{outputs}}"
    result = bisect_nn.reduce(model, cmd=command, compare=True, workaround=False, output=tmp_path / "out")
    assert any("differ from run to run" in note for note in result.notes)
    opsets = [one.result for one in result.explanation.experiments if one.topic == "opset"]
    assert script.with_suffix(".spared").exists() and opsets == ["same failure"]
