"""What only the baseline shows to be a failure: less offload, a mismatch that grows, a verdict that is lost."""

import sys
from dataclasses import replace

import pytest

from bisect_nn.failure import Kind, Signature, Status
from bisect_nn.failure.accuracy import Accuracy
from bisect_nn.regress.execute.local import LocalPool
from bisect_nn.regress.state.baseline import Baseline, judge
from bisect_nn.regress.state.declines import held_to
from bisect_nn.regress.state.placement import Placement
from bisect_nn.regress.state.record import RunRecord
from tests.regress.rig import Rig, states, toolchain

REFUSES = {
    "on_cpu": ["Sin", "Cos", "Tan"],
    "reasons": {"Sin": "no sine", "Cos": "no cosine", "Tan": "no tangent"},
}


def placed(*counts):
    return RunRecord(Status.PASS, "passes", placement=Placement(*counts))


def mismatch(**sqnr):
    accuracy = {name: Accuracy(value, 0.9, 1.0) for name, value in sqnr.items()}
    return RunRecord(Status.FAIL, "wrong numbers", Signature("run", Kind.WRONG_NUMBERS), accuracy=accuracy)


def states_over(*records):
    baseline, found = Baseline(), []
    for night, record in enumerate(records):
        state, baseline = judge(baseline, [held_to(record, baseline.accepted)], night, accept=not night)
        found.append(state.value.split()[0])
    return found[1:]


@pytest.mark.parametrize(
    ("before", "now", "dropped"),
    [
        ((9, 10), (8, 10), True),
        ((9, 10), (10, 10), False),
        ((10, 10), (7, 7), False),
        ((9, 10), (6, 7), False),
        ((9, 10, 1), (9, 10, 2), True),
        ((9, 10, 2), (9, 10, 1), False),
        ((9, 10), (9, 10, 2), False),
    ],
)
def test_only_nodes_left_behind_or_more_partitions_are_a_drop(before, now, dropped):
    assert held_to(placed(*now), placed(*before)).failed is dropped


@pytest.mark.parametrize(
    ("nights", "expected"),
    [
        ([{"y": 30}, {"y": 26}, {"y": 3}, {"y": 3}, {"y": 29}], ["known", "changed", "changed", "known"]),
        ([{"y": 30}, {"y": 27}, {"y": 23}], ["known", "changed"]),
        ([{"y": 10}, {"y": 30}, {"y": 12}], ["known", "changed"]),
        ([{"y": 5, "z": 50}, {"y": 5, "z": 10}], ["changed"]),
        ([{"y": 5, "z": 140}, {"y": 5, "z": 110}], ["known"]),
        ([{}, {"y": 30}, {"y": 3}], ["known", "changed"]),
    ],
    ids=[
        "at once",
        "slowly",
        "from its best",
        "in another output",
        "in rounding",
        "first stored without SQNR",
    ],
)
def test_a_known_mismatch_that_gets_clearly_worse_is_a_changed_failure(nights, expected):
    assert states_over(*(mismatch(**sqnr) for sqnr in nights)) == expected


def test_a_known_failure_does_not_hide_a_drop_in_offload():
    whole, half = (replace(mismatch(y=20), placement=Placement(count, 10)) for count in (10, 5))
    assert states_over(whole, half, whole) == ["changed", "known"]


def test_a_drop_that_format_1_stored_stays_red_and_can_be_accepted():
    stored = {
        "status": "pass",
        "summary": "",
        "signature": None,
        "words": [],
        "offloaded": [9, 9],
        "fault": None,
    }
    good, drop = map(RunRecord.from_json, (stored, {**stored, "status": "fail", "offloaded": [4, 9]}))
    assert held_to(placed(4, 9, 2), good).failed
    _, after = judge(Baseline(good, drop), [RunRecord.none("lost", None)], 3, accept=True)
    assert not after.red and not held_to(placed(4, 9, 2), after.accepted).failed


def test_a_drop_in_offloaded_nodes_is_red_until_accepted(tmp_path):
    rig = Rig(tmp_path, some="Sin Cos Abs", whole="Sin")
    rig.night()
    rig.release("2", on_cpu=["Sin"])
    night = rig.night(reduce=True)
    assert night.exit_status == 1
    assert [cell.summary[-21:] for cell in night.cells] == ["from 3 of 3 to 2 of 3", "from 1 of 1 to 0 of 1"]
    [cause] = night.causes
    assert (cause.op_types, len(cause.models)) == (["Sin"], 2)
    assert "does not name the nodes" in cause.notes[0]
    rig.night(accept=True)
    assert states(rig.night()) == {"some": "still passing", "whole": "undecided"}
    rig.release("3", on_cpu=["Sin", "Cos"])
    assert states(rig.night())["some"] == "new failure"


def test_a_name_is_followed_through_re_exports_and_only_the_new_fallback_is_reduced(tmp_path):
    rig = Rig(tmp_path, net="Abs Sin Neg Exp")
    rig.release("1", **REFUSES)
    rig.night()
    rig.model("net", "Abs Sin Cos Exp")
    second = rig.night(reduce=True)
    assert (second.exit_status, [cause.op_types for cause in second.causes]) == (1, [["Cos"]])
    assert second.cells[0].summary.endswith("from 3 of 4 to 2 of 4; Cos: no cosine")
    assert rig.night().exit_status == 1
    rig.model("net", "Sin Cos Tan")
    fourth = rig.night(reduce=True)
    assert (states(fourth), fourth.cells[0].measures.offloaded) == ({"net": "new failure"}, 0)
    assert [past.measures.offloaded for past in fourth.cells[0].history] == [3, 2, 2]
    assert "Night 2: 2 of 4 nodes offloaded" in (rig.out / "index.html").read_text()
    rig.model("net", "Abs Sin Neg Exp")
    assert states(rig.night()) == {"net": "fixed"}
    rig.release("2", on_cpu=["Sin"], reasons=REFUSES["reasons"])
    assert {cause.state.value for cause in rig.night().causes} == {"fixed"}


def test_more_partitions_and_a_lost_verdict_are_red_until_accepted(tmp_path):
    rig = Rig(tmp_path, split="Abs Neg", lost="Exp")
    rig.release("1", partitions=1)
    rig.night()
    rig.release("2", {"Exp": "undecided"}, partitions=2)
    night = rig.night(reduce=True)
    assert night.exit_status == 1
    assert [cell.summary for cell in night.cells] == [
        "no verdict any more: no answer",
        "partitions rose from 1 to 2",
    ]
    rig.night(accept=True)
    night = rig.night()
    assert (night.exit_status, states(night)) == (0, {"split": "still passing", "lost": "undecided"})


def test_a_crash_that_gives_way_to_no_offload_at_all_is_red_and_reduced(tmp_path):
    rig = Rig(tmp_path, net="Sin Cos")
    rig.release("1", {"Sin": "segv"})
    rig.night()
    rig.release("2", **REFUSES)
    night = rig.night(reduce=True)
    assert (states(night), [cause.op_types for cause in night.causes]) == (
        {"net": "changed failure"},
        [["Sin"]],
    )


def test_a_suite_can_require_offload(tmp_path):
    rig = Rig(tmp_path, most="Sin Abs Neg Exp", little="Sin Abs")
    rig.write(toolchain(more='require_offload = "75%"'))
    rig.release("1", on_cpu=["Sin", "Conv", "Relu"])
    assert states(rig.night()) == {"most": "still passing", "little": "known failure"}


NOISY = """
import sys, numpy as np, onnxruntime as ort
error = float(open(sys.argv[4]).read()) if b"Sin" in open(sys.argv[1], "rb").read() else 0
results = ort.InferenceSession(sys.argv[1]).run(None, dict(np.load(sys.argv[2])))
np.savez(sys.argv[3], *(result * (1 + error) for result in results))
"""


@pytest.mark.slow
def test_a_mismatch_that_has_grown_gets_a_bundle_of_its_own_once(tmp_path):
    rig, error = Rig(tmp_path, net="Abs Sin Neg"), tmp_path / "error"
    (tmp_path / "tool.py").write_text(NOISY)
    command = f"{sys.executable} tool.py {{model}} {{inputs}} {{outputs}} {error}"
    rig.write(f'[[toolchains]]\nname = "t"\ncmd = "{command}"\ncompare = true\n')
    error.write_text("0.01")
    assert rig.night(reduce=True).cells[0].measures.sqnr_db == pytest.approx(40, abs=0.1)
    error.write_text("1")
    for _ in range(2):
        night = rig.night(reduce=True)
        assert (states(night), len(night.causes)) == ({"net": "changed failure"}, 2)
    assert "fell from 40.0 dB to 0.0 dB" in night.cells[0].summary
    assert [cause.state.value for cause in night.causes] == ["new", "known"]
    assert "Night 1: SQNR 40.0 dB, cosine 1.0000" in (rig.out / "index.html").read_text()


def test_a_new_failure_has_the_whole_budget_before_any_known_one(tmp_path, monkeypatch):
    rig = Rig(tmp_path, a="Sin", b="Cos", c="Tan", large="Abs Neg Exp Abs")
    known = {"Sin": "error: sine", "Cos": "error: cosine", "Tan": "error: tangent"}
    rig.release("1", known)
    rig.night()
    rig.release("2", {**known, "Exp": "error: sine"})
    jobs, reduce = [], LocalPool.reduce
    monkeypatch.setattr(LocalPool, "reduce", lambda pool, batch: reduce(pool, jobs.extend(batch) or batch))
    rig.night(reduce=True, budget=1000)
    assert (jobs[0].model.name, len(jobs)) == ("models/large.onnx", 4)
    assert jobs[0].plan.budget > 900
