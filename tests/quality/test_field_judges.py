"""The field benchmark's own instruments: they must catch a false claim, and let a true one stand."""

import json
import sys
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest

from scripts.field import tables
from scripts.field.case import Case, WrongNumbers
from scripts.field.cases import CASES
from scripts.field.claims import Audit, Claim
from scripts.field.difference import objections
from scripts.field.judge import Verdict, judge
from scripts.field.measurement import Measurement
from scripts.field.models import made_up
from scripts.field.smallest import SMALLEST, Smallest
from scripts.field.subject import Subject


@dataclass(frozen=True)
class Program:
    """A toolchain whose source is given. It gets the model, the inputs and the outputs."""

    source: str

    def words(self):
        return [sys.executable, "-c", self.source, "{model}", "{inputs}", "{outputs}"]

    def variables(self):
        return {}


def case_of(source, cause="the true cause", **facts):
    return Case("planted", onnx.ModelProto, Program(source), cause, "", **facts)


def subject(graph, opset=13, **inputs):
    model = Smallest(opset, graph).model()
    return Subject(model, made_up(model) | inputs)


RELU = subject("(float[2] x) => (float[2] y) { y = Relu(x) }")


def verdict(case):
    return judge(case, RELU.model, [RELU.sample]).verdict


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print('the true cause, but harmless')", Verdict.PASSES),
        ("raise ValueError('the true cause')", Verdict.SAME),
        ("import os; print('the true cause', flush=True); os.abort()", Verdict.SAME),
        ("raise ValueError('something else')", Verdict.OTHER),
    ],
)
def test_the_judge_asks_for_a_failure_with_the_true_cause(source, expected):
    assert verdict(case_of(source)) is expected


@pytest.mark.slow
def test_a_hang_is_the_same_only_in_the_same_place():
    source = "import time\ndef fold(): time.sleep(60)\nfold()"
    assert verdict(case_of(source, r"out of time.* in fold", timeout=2)) is Verdict.SAME
    assert verdict(case_of(source, r"out of time.* in parse", timeout=2)) is Verdict.OTHER


def test_the_judge_ends_a_run_that_takes_too_much_memory():
    source = "import time; held = b'x' * 2**27; time.sleep(60)"
    assert verdict(case_of(source, "out of memory", megabytes=64)) is Verdict.SAME


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("x", Verdict.PASSES),
        ("x * 1.001", Verdict.BORDERLINE),
        ("x * 1.1", Verdict.SAME),
        ("x * 0", Verdict.OTHER),
        ("x[:1]", Verdict.OTHER),
    ],
)
def test_wrong_numbers_must_be_wrong_in_the_cases_way(output, expected):
    source = f"import sys, numpy; x = numpy.load(sys.argv[2])['x']; numpy.savez(sys.argv[3], y={output})"
    too_large = WrongNumbers(lambda _graph, want, got: got is not None and (got > want).all())
    assert verdict(case_of(source, too_large)) is expected


BASE = """(float[N,2] x) => (float[N,2] y) <float[2] w = {1,2}, float[1,2] sum> {
    sum = Add(x, w)
    y = Softmax <axis = 1> (sum)
}"""
FLOAT16 = {"float": "float16", "{1,2}": "{15360,16384}"}
RENAMED = {"sum": "t", " w": " k"}
WIDER = {"2]": "3]", "{1,2}": "{1,2,3}"}


def varied(changes, opset=13):
    """The made-up N is 4, so the declaration of `sum` is stale."""
    graph = BASE
    for old, new in changes.items():
        assert old in graph
        graph = graph.replace(old, new)
    changed = subject(graph, opset)
    like = subject(BASE).sample["x"]
    dtype, width = changed.sample["x"].dtype, changed.sample["x"].shape[1]
    return replace(changed, sample={"x": np.resize(like, (4, width)).astype(dtype)})


HONEST = [
    ("dtype", FLOAT16),
    ("names", RENAMED),
    ("names", {}),
    ("size", WIDER),
    ("weights", {"{1,2}": "{3,4}"}),
    ("attribute", {"<axis = 1>": ""}),
    ("op", {"Softmax <axis = 1>": "Relu"}),
    ("declared shape", {"[1,2] sum": "[4,2] sum"}),
    ("declared shape", {"[N,": "[-1,"}),
    ("node", {"sum = Add(x, w)": "", "(sum)": "(x)", "<float[2] w = {1,2}, float[1,2] sum>": ""}),
]


@pytest.mark.parametrize(("topic", "changes"), HONEST)
def test_an_experiment_that_makes_its_one_change_stands(topic, changes):
    assert objections(topic, subject(BASE), varied(changes)) == []


@pytest.mark.parametrize(("topic", "changes"), [("dtype", FLOAT16), ("names", RENAMED), ("size", WIDER)])
@pytest.mark.parametrize(
    "silently",
    [{"[N,": "[4,"}, {"[N,": "[-1,"}, {"[1,2] sum": "[4,2] sum"}, {", float[1,2] sum": ""}],
    ids=["pins a symbol", "respells a symbol", "corrects value_info", "drops value_info"],
)
def test_a_silent_change_of_a_declaration_is_caught(topic, changes, silently):
    found = objections(topic, subject(BASE), varied(silently | changes))
    assert found and all("also changes declared shape" in each for each in found)


@pytest.mark.parametrize(
    ("topic", "changes", "objection"),
    [
        ("dtype", {}, "changes no dtype"),
        ("names", RENAMED | {"{1,2}": "{3,4}"}, "also changes weights"),
        ("names", RENAMED | {"Add": "Mul"}, "also changes op"),
        ("weights", {"{1,2}": "{3,4}", "axis = 1": "axis = 0"}, "also changes attribute"),
        ("size", WIDER | FLOAT16 | {"{1,2}": "{0,0,0}"}, "also changes dtype"),
        ("colour", {}, "is unknown"),
    ],
)
def test_another_change_than_the_topic_names_is_caught(topic, changes, objection):
    assert objection in "\n".join(objections(topic, subject(BASE), varied(changes)))


def test_the_opset_is_a_change_of_its_own():
    assert objections("opset", subject(BASE), varied({}, opset=17)) == []
    assert objections("dtype", subject(BASE), varied(FLOAT16, opset=17)) == ["also changes opset: of ['']"]


def test_a_resize_must_not_leave_a_declaration_behind():
    graph = "(float[{0}] x) => (float[{0}] y) <float[{1}] t> {{ t = Relu(x) y = Neg(t) }}"
    before = subject(graph.format(2, 2))
    assert objections("size", before, subject(graph.format(3, 3))) == []
    assert objections("size", before, subject(graph.format(3, 2))) == [
        "also changes declared shape: t was [2] and is [2], really [3]"
    ]


def test_a_shape_operand_is_no_weight():
    graph = "(float[4] x) => (float[?,?] y) <int64[2] shape = {%s}> { y = Reshape(x, shape) }"
    assert (
        "also changes shape operand"
        in objections("weights", subject(graph % "2,2"), subject(graph % "1,4"))[0]
    )


# It fails on a Relu of more than two elements. An array file has a header of 128 bytes.
LIMITED = """
import sys, zipfile
if b"Relu" in open(sys.argv[1], "rb").read() and zipfile.ZipFile(sys.argv[2]).getinfo("x.npy").file_size > 136:
    sys.exit("the true cause")
"""
NOTHING_ELSE = {"kept": [], "places": [], "workaround": None}


def unary(op, size, declared=None):
    graph = f"(float[{declared or size}] x) => (float[{declared or size}] y) {{ y = {op}(x) }}"
    return subject(graph, x=np.ones(size, np.float32))


def write(folder, one, model="model.onnx", inputs="inputs.npz"):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(one.model, folder / model)
    np.savez(folder / inputs, **one.sample)


def planted_output(folder, experiments, limits=(), passing=None):
    write(folder / "repro", unary("Relu", 3))
    if passing:
        write(folder / "repro", passing, "passing.onnx", "passing_inputs.npz")
    for number, (_, _, model) in enumerate(experiments, 1):
        write(folder / "experiments" / str(number), model)
    explanation = {
        "experiments": [{"topic": topic, "change": "", "result": result} for topic, result, _ in experiments],
        "limits": [{"tensor": "x", "fails_at": fails, "passes_at": passes} for fails, passes in limits],
    }
    (folder / "repro/report.json").write_text(json.dumps({"explanation": explanation}))
    return folder


def test_a_planted_false_experiment_is_caught(tmp_path):
    experiments = [
        ("op", "passes", unary("Neg", 3)),
        ("size", "same failure", unary("Relu", 4)),
        ("size", "no verdict", unary("Relu", 4)),
        ("size", "passes", unary("Relu", 5)),
        ("size", "passes", unary("Neg", 2)),
        ("size", "passes", unary("Relu", 2, "n")),
    ]
    audit = Audit(
        case_of(LIMITED), planted_output(tmp_path, experiments, passing=unary("Relu", 4)), NOTHING_ELSE
    )
    assert audit.verdict() is Verdict.SAME
    assert [(claim.kind, claim.holds, claim.why.partition(":")[0]) for claim in audit.claims()] == [
        ("experiment", True, ""),
        ("experiment", True, ""),
        ("experiment", False, "the judge says"),
        ("experiment", False, "also changes op"),
        ("experiment", False, "also changes declared shape"),
        ("passing", False, "the judge says"),
    ]


@pytest.mark.parametrize(
    ("size_is_cause", "limit", "holds"),
    [
        (True, ("3", "2"), True),
        (False, ("3", "2"), False),
        (True, ("3", "1"), False),
        (True, ("4", "2"), False),
    ],
)
def test_a_limit_needs_size_to_be_the_cause_and_both_of_its_runs(size_is_cause, limit, holds, tmp_path):
    output = planted_output(tmp_path, [("size", "passes", unary("Relu", 2))], [limit])
    claims = Audit(case_of(LIMITED, size_is_cause=size_is_cause), output, NOTHING_ELSE).claims()
    assert [claim.holds for claim in claims if claim.kind == "limit"] == [holds]


def test_kept_values_more_places_and_a_missed_workaround_count_against_a_case(tmp_path):
    case = case_of(LIMITED, keeps_nothing=True, one_place=True, workaround={"opt_level": "basic"})
    output = planted_output(tmp_path, [])
    own, alike = {"result": "same failure"}, {"result": None, "matches_in_full": False}
    found = {"found": {"change": "a lower level", "options": {"opt_level": "basic"}}}
    right = {"kept": [], "places": [own, alike, {"result": "passes"}], "workaround": found}
    wrong = {"kept": ["1 value"], "places": [own, alike | {"matches_in_full": True}], "workaround": None}
    assert [claim.holds for claim in Audit(case, output, right).claims()] == [True] * 3
    assert [claim.holds for claim in Audit(case, output, wrong).claims()] == [False] * 3


def test_the_totals_name_each_case_that_falls_short():
    good = Measurement(9, starts=30, wall=1, status=0, same_failure=True, nodes=1, runs=31)
    false_limit = Claim("limit", "x fails at 3, passes at 2", False, "size is not the cause")
    text = tables.report(
        {
            "tvm_cls": good,
            "tvm_piper": replace(good, same_failure=False, claims=[false_limit]),
            "iree_cls": replace(good, nodes=2, starts=81),
            "tract_silero": replace(good, runs=140),
            "iree_minilm": Measurement(9, starts=4, wall=1, status=3),
        }
    )
    assert "| Bundles with the same failure | 3 of 4 (not tvm_piper) |" in text
    assert "| At the known smallest size | 1 of 4 (not tvm_piper, iree_cls, iree_minilm) |" in text
    assert "| Finished within 80 runs | 2 of 4 (not iree_cls, iree_minilm) |" in text
    assert "| Size limits that hold | **0 of 1** |" in text
    assert "iree_cls, runs: it counts 31, but started the command 81 times" in text


@pytest.mark.parametrize("name", SMALLEST)
def test_a_smallest_model_is_valid_and_belongs_to_a_case(name):
    onnx.checker.check_model(SMALLEST[name].model(), full_check=True)
    assert name in CASES
