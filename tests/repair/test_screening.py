"""The reduced model only orders remedies, and the search stays within its tries."""

import dataclasses

import pytest

from bisect_nn.reduction import pipeline
from bisect_nn.repair.workaround import TRIES
from tests.support.candidates import parsed
from tests.support.reducing import chain, nodes, ops
from tests.support.toys import quick, toy


def line(*names):
    steps = "\n".join(f"t{at + 1} = {name}(t{at})" for at, name in enumerate(names))
    return parsed(f"g (float[2,3] t0) => (float[2,3] t{len(names)}) {{ {steps} }}")


@pytest.mark.slow
def test_a_remedy_that_meets_a_second_fault_of_the_small_model_is_tried_on_the_whole(tmp_path):
    faults = """grep -aq Neg "$1" || exit 0
        grep -aq patch_ "$1" || { echo "error: cannot fuse"; exit 1; }
        grep -aq Abs "$1" || { echo "error: too small a graph"; exit 1; }"""
    cmd = f"{toy(tmp_path, faults)} {{model}}"
    search = quick(line("Abs", "Tanh", "Neg"), tmp_path / "out", cmd=cmd, workaround=True).workaround
    assert search.found.change.startswith("put a no-op Reshape between Tanh and Neg") and not search.tried


def test_the_tries_are_few_and_the_last_kind_of_remedy_gets_its_turn(tmp_path):
    def fault(model):
        # No no-op helps, but the nodes must be connected.
        return {"Tanh", "Neg", "Abs", "Softsign"} <= set(ops(model)) and len(model.graph.input) == 1

    model = line("Sin", "Tanh", "Neg", "Abs", "Softsign")
    plain = quick(model, tmp_path / "plain", backend=fault)
    result = quick(model, tmp_path / "out", backend=fault, workaround=True)
    assert result.workaround.found.kind == "rewrite" and result.runs - plain.runs <= TRIES
    assert [attempt.change[:11] for attempt in result.workaround.tried] == ["put a no-op"] * 3


@pytest.mark.parametrize("spare", [200, 60])
def test_a_workaround_for_a_rare_failure_passes_as_often_as_its_rate_needs(spare, tmp_path, monkeypatch):
    find, whole_runs = pipeline.find_workaround, []

    def as_if_rare(oracle, *arguments):
        oracle.retarget(dataclasses.replace(oracle.target, repeats=50))
        return find(oracle, *arguments)

    def fault(model):
        whole_runs.extend([model] * (len(nodes(model)) == 4))
        return chain("Tanh", "Neg")(model)

    model = line("Abs", "Tanh", "Neg")
    needed = quick(model, tmp_path / "plain", backend=fault).runs
    monkeypatch.setattr(pipeline, "find_workaround", as_if_rare)
    search = quick(
        model, tmp_path / "out", backend=fault, workaround=True, max_runs=needed + spare
    ).workaround
    if spare == 200:
        assert "(50 runs)" in search.found.checked and len(whole_runs) == 50
    else:
        assert (search.found, search.stopped) == (None, "the budget ran out") and whole_runs
