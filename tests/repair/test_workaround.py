"""What is offered holds for the whole model, and what does not is listed."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import bisect_nn
from bisect_nn.cli.summary import summary
from bisect_nn.repair import rewrites
from bisect_nn.repair.workaround import FULL_TRIES
from scripts.samples.builder import Builder
from scripts.toolchains import python_for
from tests.support.reducing import chain, nodes, ops
from tests.support.toys import SEGFAULT, members, quick, run_script, toy

pytestmark = pytest.mark.slow

DEMO = Path(__file__).parents[2] / "sample_models/demo.onnx"


def network(*names, dynamic=False, shared=None):
    net = Builder("net")
    x = net.conv(net.input("x", [1, 2, 4, 4]), 2)
    for name in names:
        x = net.node(name, x)
        x = net.output(x, "features") if name == shared else x
    net.output(x, "y")
    model = net.model()
    for value in (*model.graph.input, *model.graph.output) if dynamic else ():
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def search(model, fault, folder, **options):
    return quick(model, folder / "out", backend=fault, workaround=True, **options)


def outputs(model, batch):
    x = np.random.default_rng(0).normal(size=(batch, 2, 4, 4)).astype("f4")
    return ReferenceEvaluator(model).run(None, {"x": x})


def test_a_no_op_breaks_every_fusion_and_the_shapes_stay_dynamic(tmp_path):
    model, fault = network("Tanh", "Neg", "Relu", "Tanh", "Neg", dynamic=True), chain("Tanh", "Neg")
    result = search(model, fault, tmp_path, input_shapes={"x": [2, 2, 4, 4]})
    found = result.workaround.found
    patched = onnx.load(found.model)
    onnx.checker.check_model(patched, full_check=True)
    assert (found.kind, found.cost) == ("no-op", "2 more nodes") and not fault(patched)
    assert (patched.graph.input, patched.graph.output) == (model.graph.input, model.graph.output)
    np.testing.assert_array_equal(outputs(patched, 5), outputs(model, 5))
    assert "checked at x:2x2x4x4" in found.checked
    assert not any("workaround" in name for name in members(result.archive))


def test_an_op_is_rewritten_at_every_occurrence(tmp_path):
    model = network("HardSigmoid", "Neg", "HardSigmoid")
    found = search(model, chain("HardSigmoid"), tmp_path).workaround.found
    patched = onnx.load(found.model)
    assert ops(patched) == ["Conv", "Mul", "Add", "Clip", "Neg", "Mul", "Add", "Clip"]
    np.testing.assert_allclose(outputs(patched, 1), outputs(model, 1), atol=1e-6)


def test_a_rewrite_that_changes_the_outputs_is_not_offered(tmp_path, monkeypatch):
    for name, rule in rewrites.RULES.items():
        monkeypatch.setitem(
            rewrites.RULES, name, dataclasses.replace(rule, build=lambda op, x: op("Sigmoid", x))
        )
    result = search(network("HardSigmoid"), chain("HardSigmoid"), tmp_path).workaround
    assert result.found is None and "changes the reference outputs" in result.tried[0].result


def test_an_output_is_dropped_when_nothing_else_helps(tmp_path):
    def fault(model):
        read = {name for node in nodes(model) if node.op_type == "Cos" for name in node.input}
        is_fed = any(read & set(node.output) for node in nodes(model))
        return "Sin" in ops(model) and len(model.graph.output) > 1 and is_fed

    result = search(network("Sin", "Cos", shared="Sin"), fault, tmp_path).workaround
    assert [value.name for value in onnx.load(result.found.model).graph.output] == ["y"]
    assert "no longer returns" in result.found.cost and "before the output" in result.tried[0].change


def test_what_helps_only_the_small_model_is_listed_and_not_offered(tmp_path):
    model, whole_runs = network("Tanh", "Neg", "Abs", "Relu", "Sin", "Cos"), []

    def fault(candidate):
        whole = len(nodes(candidate)) > len(nodes(model))
        whole_runs.extend([candidate] * whole)
        return whole or chain("Tanh", "Neg", "Abs")(candidate)

    result = search(model, fault, tmp_path)
    assert result.workaround.found is None and 0 < len(whole_runs) <= FULL_TRIES
    no_ops = {attempt.result for attempt in result.workaround.tried if "no-op" in attempt.change}
    assert no_ops == {"the whole model still fails"}
    assert "between Tanh and Neg" in result.workaround.notes.read_text()
    assert "none found" in summary(result) and not (tmp_path / "out/workaround/model.onnx").exists()


def test_the_budget_ends_the_search_and_turning_it_off_clears_its_files(tmp_path):
    model, fault = network("HardSigmoid"), chain("HardSigmoid")
    plain = quick(model, tmp_path / "out", backend=fault)
    result = search(model, fault, tmp_path, max_runs=plain.runs + 1)
    assert (result.workaround.found, result.workaround.stopped) == (None, "the budget ran out")
    assert quick(model, tmp_path / "out", backend=fault).workaround is None
    assert not (tmp_path / "out/workaround").exists()


def test_the_deny_list_is_the_smallest_and_a_second_start_repeats_only_checks(tmp_path):
    backend = tmp_path / "backend"
    backend.mkdir()
    (backend / "backend.toml").write_text('[names.toy]\n[options.deny]\ntype = "node"\ndeny_list = true\n')
    # The fault needs a name, so its places look alike in all that is matched.
    (backend / "driver.py").write_text(
        "import os, re\nfrom driverkit import main\n"
        "def run(job, _):\n"
        "    bad = {name.decode() for name in re.findall(rb'bad[AB]', open(job.model, 'rb').read())}\n"
        "    if bad - set(job.options.get('deny', ())): os.abort()\n"
        "main(lambda job: None, run)\n"
    )
    model = network("Tanh", "Tanh", "Tanh", "Neg")
    for node, name in zip(model.graph.node[1:], ["badA", "good", "badB", "mine"], strict=True):
        node.name = name
    options = {"options": {"deny": "mine"}, "stop_after": "compile"}
    first, second = (search(model, backend, tmp_path, **options) for _ in range(2))
    assert sorted(first.workaround.found.options["deny"].split(",")) == ["badA", "badB", "mine"]
    # The original, two spot checks, the last check, and the two passes that the workaround rests on.
    assert second.workaround == first.workaround and second.runs == 6


def test_ctrl_c_leaves_the_finished_bundle_and_says_so(tmp_path):
    started = tmp_path / "started"
    tool = toy(tmp_path, SEGFAULT, first=f'grep -aq patch_ "$1" && : > {started} && sleep 600', last="exit 0")
    tool.write_text(tool.read_text().replace("Tanh", "HardSigmoid"))
    onnx.save(network("HardSigmoid"), tmp_path / "net.onnx")
    words = ["net.onnx", "--cmd", f"{tool} {{model}}", "-o", "out", "--no-explain", "--no-backtrace"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "bisect_nn", *words], cwd=tmp_path, **pipes) as process:
        while not started.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGINT)
        out, errors = process.communicate(timeout=60)
    assert process.returncode == 130 and "after the bundle in out/repro was written" in errors
    assert "To blame   HardSigmoid" in out and not (tmp_path / "out/partial").exists()
    assert run_script(tmp_path / "out/repro.zip", tmp_path, NNBISECT_PROGRAM=tool).returncode == 139


@pytest.mark.real
def test_a_real_fusion_crash_gets_a_workaround_with_the_same_outputs(tmp_path):
    python = python_for("ort")
    result = quick(DEMO, tmp_path / "out", python=python, workaround=True)
    found = result.workaround.found
    assert "with outputs that agree with the reference" in found.checked
    assert not bisect_nn.run(found.model or DEMO, python=python, options=found.options, compare=True).failed
    assert result.archive.stat().st_size < 100_000
