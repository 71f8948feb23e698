"""Blame is confirmed on the original, and places are counted only with reason."""

import dataclasses
import json

import onnx
import pytest

from bisect_nn.cli.summary import summary
from bisect_nn.failure import Verdict
from bisect_nn.reduction import single_failure
from tests.support.candidates import parsed
from tests.support.reducing import Reduced, chain, nodes, ops, shapes
from tests.support.toys import members, quick, small_model, toy


def line(*names):
    steps = "\n".join(f"[n{at}] t{at + 1} = {name}(t{at})" for at, name in enumerate(names))
    return parsed(f"g (float[2,3] t0) => (float[2,3] t{len(names)}) {{ {steps} }}")


def explained(model, fault, folder, **options):
    return Reduced(model, fault, folder, explain=True, **options)


def large(reduced, least):
    return [ops(model) for model in reduced.shown if len(nodes(model)) >= least]


def test_one_node_of_each_place_is_taken_out_in_one_run(tmp_path):
    model = line("Abs", "Tanh", "Neg", "Sin", "Tanh", "Neg", "Cos", "Neg")
    reduced = explained(model, chain("Tanh", "Neg"), tmp_path)
    found = reduced.result.explanation
    assert found.confirmed is True
    assert found.confirmation == "Confirmed: with the pattern taken out (2 nodes), the original passes."
    assert ["Abs", "Tanh", "Sin", "Tanh", "Cos", "Neg"] in large(reduced, 6)
    assert [(place.result, place.matches_in_full) for place in reduced.result.places[1:]] == [(None, True)]
    assert found.confirmation in summary(reduced.result) and "1 more place" in summary(reduced.result)
    report = json.loads((reduced.result.bundle / "report.json").read_text())
    assert report["explanation"]["confirmation"] == found.confirmation


def test_a_second_cause_of_the_same_failure_is_admitted(tmp_path):
    def fault(model):
        return bool({"Tanh", "Erf"} & set(ops(model)))

    result = explained(line("Abs", "Tanh", "Neg", "Erf", "Sin"), fault, tmp_path).result
    assert result.explanation.confirmed is False and "not the whole story" in summary(result)


def test_a_place_that_shrinking_made_unlike_the_result_is_taken_out_too(tmp_path):
    model = parsed("""g (float[1,1,9,9] x) => (float[1,1,6,6] y) {
        a = MaxPool<kernel_shape = [3, 3]>(x)  b = Neg(a)  c = MaxPool<kernel_shape = [2, 2]>(b)  y = Abs(c) }""")
    found = explained(model, chain("MaxPool"), tmp_path).result.explanation
    assert found.confirmed is True and "same ops and wiring taken out (2 nodes)" in found.confirmation


def test_a_place_that_the_cut_itself_makes_is_taken_out_too(tmp_path):
    def fault(model):
        inputs = {value.name for value in model.graph.input}
        return any(node.op_type == "Tanh" and node.input[0] in inputs for node in nodes(model))

    found = explained(line("Tanh", "Tanh", "Tanh", "Neg"), fault, tmp_path).result.explanation
    assert found.confirmed is True and "(3 nodes)" in found.confirmation


BRANCH = "b () => (float[2,3] {0}3) {{ {0}1 = Sin(x)  {0}2 = Erf({0}1)  {0}3 = Cos({0}2) }}"
FLAT = f"If(c) <then_branch = {BRANCH.format('p')}, else_branch = {BRANCH.format('q')}>"
OUTER = f"""If(c) <then_branch = t () => (float[2,3] r) {{ r = {FLAT} }},
    else_branch = e () => (float[2,3] s) {{ s = Abs(x) }}>"""


@pytest.mark.parametrize("holder", [FLAT, OUTER], ids=["in a body", "in a body's body"])
def test_a_pattern_in_bodies_is_taken_out_of_them_and_the_rest_stays(holder, tmp_path):
    model = parsed(f"g (float[2,3] x, bool c) => (float[2,3] y) {{ i = {holder}  y = Neg(i) }}")
    reduced = explained(model, chain("Erf"), tmp_path)
    assert reduced.result.explanation.confirmed is True
    assert [op for op in ops(model) if op != "Erf"] in large(reduced, 3)


def test_a_blamed_if_gives_way_to_its_branch(tmp_path):
    model = parsed(f"g (float[2,3] x, bool c) => (float[2,3] y) {{ i = {FLAT}  y = Neg(i) }}")
    reduced = explained(model, chain("If"), tmp_path)
    assert reduced.result.explanation.confirmed is True
    assert ["Sin", "Erf", "Cos", "Neg"] in large(reduced, 4)


def test_innocent_look_alikes_are_not_counted(tmp_path):
    def fault(model):
        return any(n.op_type == "Concat" and len(set(n.input)) < len(n.input) for n in nodes(model))

    model = parsed("""g (float[2] x) => (float[14] y) {
        a = Concat<axis = 0>(x, x)  b = Concat<axis = 0>(a, x)  c = Concat<axis = 0>(b, x)
        d = Concat<axis = 0>(c, x)  y = Concat<axis = 0>(d, a) }""")
    for explain in (True, False):
        result = Reduced(model, fault, tmp_path, explain=explain).result
        assert result.places[0].nodes == ["a"] and "more place" not in summary(result)
    assert "looks alike; not run" in (result.bundle.parent / "places.txt").read_text()
    assert "not confirmed" in summary(result) and result.explanation.confirmed is None


def test_one_part_of_a_pattern_is_no_place_of_it(tmp_path):
    model = line("Neg", "Neg", "Neg", "Neg", "Abs", "Erf")
    result = explained(model, lambda m: {"Neg", "Erf"} <= set(ops(m)), tmp_path).result
    assert len(result.places) == 1 and result.explanation.confirmed is True


def test_a_look_alike_counts_once_it_has_failed(tmp_path):
    model = parsed("""g (float[2,3] x) => (float[3,2] y) {
        a = Tanh(x)  b = Transpose(a)  y = Tanh(b) }""")
    reduced = explained(model, lambda m: "Tanh" in ops(m) and bool(shapes(m)), tmp_path)
    assert [place.result for place in reduced.result.places] == [Verdict.SAME, Verdict.SAME]
    assert "look-alikes taken out (2 nodes)" in reduced.result.explanation.confirmation


def test_a_name_that_looks_lifted_is_reported_as_it_is(tmp_path):
    model = line("Abs", "Tanh", "Neg")
    model.graph.node[1].name = "/bev/lifted/Tanh"
    [culprit] = Reduced(model, chain("Tanh"), tmp_path).result.culprits
    assert culprit.name == "/bev/lifted/Tanh"


def test_a_search_that_stopped_early_blames_nobody(tmp_path):
    result = explained(
        line(*["Abs", "Neg"] * 20, "Tanh", "Sin"), chain("Abs", "Neg", "Tanh"), tmp_path, max_runs=5
    ).result
    assert not result.minimal and (result.culprits, result.places) == ([], [])
    assert "To blame   unknown" in summary(result) and result.explanation.confirmed is None
    assert (result.bundle.parent / "places.txt").read_text() == "No place is blamed.\n"


@pytest.mark.parametrize(("repeats", "experiments"), [(5, 2), (50, 0)])
def test_no_pass_rests_on_fewer_runs_than_the_rate_needs(repeats, experiments, tmp_path, monkeypatch):
    explain, started = single_failure.explain, []
    shown = []

    def as_if_rare(repro, oracle, *arguments, **options):
        oracle.retarget(dataclasses.replace(oracle.target, repeats=repeats))
        started.append(len(shown))
        return explain(repro, oracle, *arguments, **options)

    def fault(model):
        shown.append(model)
        return (
            "Tanh" in ops(model) and model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        )

    monkeypatch.setattr(single_failure, "explain", as_if_rare)
    found = explained(line("Abs", "Tanh", "Neg"), fault, tmp_path).result.explanation
    assert f"passes {repeats} runs" in found.confirmation and found.cut_short
    assert sum(ops(model) == ["Abs", "Neg"] for model in shown) >= repeats
    assert len([e for e in found.experiments if e.topic.value != "names"]) <= experiments
    assert len(shown) - started[0] <= max(22, repeats) + 1  # with the last check
    assert bool(found.elsewhere) == (repeats == 5)


def test_passes_that_the_budget_cut_short_confirm_nothing(tmp_path, monkeypatch):
    explain, model = single_failure.explain, line("Abs", "Tanh", "Neg")
    needed = Reduced(model, chain("Tanh"), tmp_path).result.runs

    def as_if_rare(repro, oracle, *arguments, **options):
        oracle.retarget(dataclasses.replace(oracle.target, repeats=50))
        return explain(repro, oracle, *arguments, **options)

    monkeypatch.setattr(single_failure, "explain", as_if_rare)
    found = explained(model, chain("Tanh"), tmp_path, max_runs=needed + 20).result.explanation
    assert found.confirmed is None and "the budget left no runs" in found.confirmation


@pytest.mark.slow
def test_the_terminal_quotes_the_result_and_the_bundle_has_no_name_of_the_originals(tmp_path):
    model = small_model()
    model.graph.node[1].name = "secret_layer"
    tool = toy(tmp_path, 'echo "error: cannot lower $(grep -ao "secret_layer\\|n_0" "$1")"; exit 1')
    result = quick(model, tmp_path / "out", cmd=f"{tool} {{model}}", explain=True)
    assert "cannot lower n_0" in result.failure and result.original_failure == ""
    assert f"Signature  {result.signature.loose()}" in summary(result) and "Original" not in summary(result)
    assert not any(b"secret_layer" in content for content in members(result.archive).values())
    differing = dataclasses.replace(result, reason="no kernel", original_failure="in a branch: no kernel")
    assert "Failure    no kernel (" in summary(differing) and "Original   in a branch" in summary(differing)


@pytest.mark.slow
def test_all_says_so_when_what_is_left_gets_no_verdict(tmp_path):
    # Without the Tanh, only a model that has both other nodes is stopped from outside.
    tool = toy(tmp_path, last='grep -aq Neg "$1" && grep -aq Relu "$1" && kill -TERM $$; exit 0')
    result = quick(line("Neg", "Tanh", "Relu"), tmp_path / "out", cmd=f"{tool} {{model}}", all=True)
    assert not result.further
    assert any("--all stopped early" in note and "no verdict" in note for note in result.notes)
