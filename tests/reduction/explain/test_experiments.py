"""The experiments, against faults whose needs are known."""

import json

import numpy as np
import onnx
import pytest

import bisect_nn
from bisect_nn.bundle.explanation import Limit, Topic
from bisect_nn.failure import Verdict
from scripts.samples.builder import Builder
from tests.support.reducing import Reduced, chain, nodes, ops, shapes
from tests.support.toys import SEGFAULT, quick, small_model, toy


def network(*middle):
    net = Builder("net")
    x = net.relu(net.input("image", [1, 4, 12, 12]))
    for layer in middle:
        x = net.node("Neg", layer(net, x))
    net.output(x, "y")
    return net.model()


def explained(model, fault, folder, **options):
    return Reduced(model, fault, folder, explain=True, **options)


def table(reduced, topic):
    return {e.change: e.result for e in reduced.result.explanation.experiments if e.topic is topic}


def strided(model):
    return any(a.name == "strides" and max(a.ints) > 1 for node in nodes(model) for a in node.attribute)


def test_what_is_needed_and_what_is_not(tmp_path):
    def fault(model):
        single = all(
            value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for value in model.graph.input
        )
        return chain("Conv", "Neg")(model) and strided(model) and single

    reduced = explained(network(lambda net, x: net.conv(x, 4, kernel=3, stride=2)), fault, tmp_path)
    assert table(reduced, Topic.NODE) == {
        "without Conv n_0": Verdict.PASSES,
        "without Neg n_1": Verdict.PASSES,
    }
    assert table(reduced, Topic.ATTRIBUTE) == {"Conv n_0 without strides=[2, 2]": Verdict.PASSES}
    assert table(reduced, Topic.DTYPE) == {"float16 in place of float32": Verdict.PASSES}
    for topic in (Topic.WEIGHTS, Topic.INPUTS, Topic.NAMES, Topic.SIZE):
        assert set(table(reduced, topic).values()) == {Verdict.SAME}

    passing = onnx.load(reduced.result.bundle / "passing.onnx")
    assert ops(passing) == reduced.ops and not fault(passing) and passing in reduced.shown
    assert reduced.result.explanation.passing == "Conv n_0 without strides=[2, 2]"
    assert list(np.load(reduced.result.bundle / "passing_inputs.npz")) == [passing.graph.input[0].name]
    [cpu] = reduced.result.explanation.elsewhere
    assert cpu.toolchain.startswith("onnxruntime") and cpu.result == "passes"


def test_each_experiments_model_is_beside_the_bundle(tmp_path):
    def fault(model):
        return chain("Conv", "Neg")(model) and strided(model)

    model = network(lambda net, x: net.conv(x, 4, kernel=3, stride=2))
    bundle = explained(model, fault, tmp_path).result.bundle
    listed = json.loads((bundle / "report.json").read_text())["explanation"]["experiments"]
    assert len(list((bundle.parent / "experiments").iterdir())) == len(listed) > 5
    for number, experiment in enumerate(listed, 1):
        folder = bundle.parent / "experiments" / str(number)
        ran = onnx.load(folder / "model.onnx")
        assert experiment["result"] == ("same failure" if fault(ran) else "passes")
        assert list(np.load(folder / "inputs.npz")) == [value.name for value in ran.graph.input]


def test_a_size_limit_is_run_on_both_sides(tmp_path):
    def widths(model):
        return [shapes(model)[node.input[0]][-1] for node in nodes(model) if node.op_type == "Tanh"]

    model = network(lambda net, x: net.node("Tanh", x))
    reduced = explained(model, lambda m: max(widths(m), default=0) > 9, tmp_path)
    assert reduced.result.explanation.limits == [Limit("in_0", "1x1x1x10", "1x1x1x9")]
    assert {9, 10, 11} <= {width for shown in reduced.shown for width in widths(shown)}


def test_a_size_of_one_that_is_needed_narrows_the_places(tmp_path):
    def fault(model):
        return any(n.op_type == "Conv" and shapes(model)[n.input[1]][0] == 1 for n in nodes(model))

    model = network(*(lambda net, x, c=channels: net.conv(x, c) for channels in (3, 1, 5, 1)))
    result = explained(model, fault, tmp_path).result
    assert result.explanation.limits == [Limit("w_0", "1x1x1x1", "2x1x1x1")]
    places = {place.nodes[0]: place.result for place in result.places}
    assert places == {"/Conv_1": Verdict.SAME, "/Conv_3": Verdict.SAME}
    assert "/Conv_3" in (result.bundle.parent / "places.txt").read_text()


def test_a_required_attribute_gets_another_value(tmp_path):
    def fault(model):
        return any(a.name == "kernel_shape" and a.ints == [3, 3] for n in nodes(model) for a in n.attribute)

    reduced = explained(network(lambda net, x: net.pool(x, kernel=3)), fault, tmp_path)
    change = "MaxPool n_0 with [2, 2] in place of kernel_shape=[3, 3]"
    assert table(reduced, Topic.ATTRIBUTE) == {change: Verdict.PASSES}


def test_a_name_that_matters_is_shown_to(tmp_path):
    def fault(model):
        return any(node.name == "/Tanh" for node in nodes(model))

    reduced = explained(network(lambda net, x: net.node("Tanh", x)), fault, tmp_path)
    assert list(table(reduced, Topic.NAMES).values()) == [Verdict.PASSES]


def test_a_wide_pattern_gets_few_runs_and_says_so(tmp_path):
    def fault(model):
        pools = [node for node in nodes(model) if node.op_type == "MaxPool" and len(node.attribute) == 3]
        return len(pools) == 4

    model = network(*[lambda net, x: net.pool(x, kernel=3, stride=1, pad=1)] * 4)
    plain, full = Reduced(model, fault, tmp_path).result, explained(model, fault, tmp_path).result
    assert 0 < full.runs - plain.runs <= 25
    assert full.explanation.cut_short and "left out" in (full.bundle / "report.md").read_text()
    assert not plain.explanation.experiments and not (plain.bundle / "passing.onnx").exists()


def test_a_budget_ends_the_experiments_and_keeps_the_last_check(tmp_path):
    needed = Reduced(small_model(), chain("Tanh"), tmp_path).result.runs
    result = explained(small_model(), chain("Tanh"), tmp_path, max_runs=needed + 2, workaround=True).result
    assert result.runs == needed + 2 and result.explanation.cut_short
    assert json.loads((result.bundle / "report.json").read_text())["explanation"]["cut_short"]


def test_a_second_start_finds_every_experiment_in_the_cache(tmp_path):
    options = {"cmd": f"{toy(tmp_path)} {{model}}", "explain": True, "workaround": True}
    first, second = (quick(small_model(), tmp_path / "out", **options) for _ in range(2))
    assert second.explanation == first.explanation and first.explanation.experiments
    # The original, a spot check, the last check, and the remedy that passed on the small model.
    assert second.workaround == first.workaround and second.runs == 4


def test_a_failure_that_an_experiment_made_is_not_the_users(tmp_path):
    fault = f'grep -aq "<f2" "$2" && echo "error: no half" && exit 1\n{SEGFAULT}'
    tool = toy(tmp_path, fault)
    result = quick(small_model(), tmp_path / "out", cmd=f"{tool} {{model}} {{inputs}}", explain=True)
    [half] = [e for e in result.explanation.experiments if e.topic is Topic.DTYPE]
    assert half.result is Verdict.OTHER and "no half" in half.detail
    assert result.other_failures == []


def test_a_wrong_also_is_refused_before_any_run(tmp_path):
    with pytest.raises(bisect_nn.InputError, match="no backend"):
        quick(small_model(), tmp_path / "out", backend=lambda _: pytest.fail("ran"), also=["snpe-cpuu"])


def test_an_also_that_is_not_installed_gets_no_verdict(tmp_path, monkeypatch):
    monkeypatch.delenv("TIDL_TOOLS_PATH", raising=False)
    result = quick(small_model(), tmp_path / "out", backend=chain("Tanh"), also=["tidl"])
    [tidl] = result.explanation.elsewhere
    assert tidl.result == "no verdict" and "TIDL_TOOLS_PATH" in tidl.detail
