"""Each experiment changes what its label says and nothing else, and a limit is stated only for a size."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import bisect_nn
from bisect_nn.bundle.explanation import Topic
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.reduction.explain import contents
from bisect_nn.reduction.explain.variation import Variation
from scripts.toolchains import python_for
from tests.support.candidates import candidate, declared, parsed
from tests.support.reducing import Reduced, chain, nodes, ops, shapes
from tests.support.toys import quick


def explained(model, fault, folder, **options):
    return Reduced(model, fault, folder, explain=True, **options).result


def table(result, topic):
    return {e.change: e.result for e in result.explanation.experiments if e.topic is topic}


def model_of(result, change):
    number = [e.change for e in result.explanation.experiments].index(change) + 1
    return onnx.load(result.bundle.parent / f"experiments/{number}/model.onnx")


BASE = """g (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}, float[N,2] a> {
    [first] a = Add(x, w)  [second] y = LeakyRelu<alpha = 0.5>(a) }"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[N,2]", "[3,2]"),
        (", float[N,2] a>", ">"),
        ("{1, 2}", "{1, 3}"),
        ("Add(x, w)", "Add(w, x)"),
        ("Add", "Mul"),
        ("(float[N,2] y)", "(float[N,2] y, float[N,2] a)"),
    ],
)
def test_a_variation_with_a_second_difference_is_refused(old, new):
    with Workspace() as workspace:

        def checked(text, opset=17):
            model = candidate(parsed(text, opset), workspace, {"x": np.ones((3, 2), "f4")})
            return Variation(Topic.ATTRIBUTE, "another alpha", model, {"second alpha"}).checked(base)

        base = candidate(BASE, workspace, {"x": np.ones((3, 2), "f4")})
        changed = BASE.replace("0.5", "0.25")
        assert checked(changed).text == "another alpha"
        assert checked(changed.replace(old, new)) is None
        assert checked(changed, opset=16) is None and checked(BASE) is None


def test_an_experiment_with_a_side_effect_is_neither_run_nor_listed(tmp_path, monkeypatch):
    retyped = contents._retyped

    def careless(*arguments):
        model = retyped(*arguments)
        proto = onnx.ModelProto.FromString(model.skeleton)
        proto.opset_import[0].version = 16
        return Candidate(proto, model.samples, model.workspace, renaming=model.renaming)

    monkeypatch.setattr(contents, "_retyped", careless)
    reduced = Reduced(parsed(BASE), chain("LeakyRelu"), tmp_path, explain=True)
    assert not table(reduced.result, Topic.DTYPE)
    assert all(model.opset_import[0].version != 16 for model in reduced.shown)


def test_a_size_of_minus_one_is_the_trigger_and_no_size_or_type_is(tmp_path):
    model = parsed("g (float[1,3,4] x) => (float[A,3,4] y) { a = Neg(x)  y = Tanh(a) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1

    def fault(model):
        return "Neg" in ops(model) and any(-1 in dims for dims in declared(model.graph).values())

    result = explained(model, fault, tmp_path)
    assert list(table(result, Topic.DECLARED_SHAPE).values()) == [Verdict.PASSES] * 2
    assert "symbolic sizes in place of -1" in table(result, Topic.DECLARED_SHAPE)
    assert not result.explanation.limits
    assert {*table(result, Topic.SIZE).values(), *table(result, Topic.DTYPE).values()} == {Verdict.SAME}


@pytest.mark.real
def test_a_stale_shape_is_the_trigger_and_dropping_it_is_the_workaround(tmp_path):
    """onnxruntime reuses a buffer for the tensor that is declared with a batch of 1."""
    model = parsed("""g (float[N,3] x) => (float[N,3] y) <float[1,3] mean, float[1,3] wave, float[1,3] scaled> {
        mean = ReduceMean<axes = [0]>(x)  wave = Cos(mean)  scaled = Mul(x, wave)  y = Sin(scaled) }""")
    result = bisect_nn.reduce(
        model, python=python_for("ort"), input_shapes={"x": [4, 3]}, output=tmp_path / "out"
    )
    found = table(result, Topic.DECLARED_SHAPE)
    assert found["the stale shape of t_2 corrected"] is found["without value_info"] is Verdict.PASSES
    assert not result.explanation.limits and not any(
        "at 1x1 " in change for change in table(result, Topic.SIZE)
    )
    # A cut on either side of the stale tensor would declare it anew, which is a second change.
    assert list(table(result, Topic.NODE)) == ["without ReduceMean t_0", "without Cos t_1"]
    assert result.workaround.found.change == "drop the stale value_info, at scaled"
    assert [value.name for value in onnx.load(result.workaround.found.model).graph.value_info] == [
        "mean",
        "wave",
    ]


def test_a_static_model_is_tried_with_a_symbol(tmp_path):
    def fault(model):
        return "Tanh" in ops(model) and all(
            isinstance(d, int) for s in declared(model.graph).values() for d in s
        )

    result = explained(
        parsed("g (float[2,3] x) => (float[2,3] y) { a = Neg(x)  y = Tanh(a) }"), fault, tmp_path
    )
    [(change, verdict)] = table(result, Topic.DECLARED_SHAPE).items()
    assert verdict is Verdict.PASSES
    assert declared(model_of(result, change).graph) == {"in_0": ["size_1", 1], "out_0": ["size_1", 1]}


def test_a_broadcast_that_goes_away_is_no_size_limit(tmp_path):
    def fault(model):
        adds = [[shapes(model)[name] for name in n.input] for n in nodes(model) if n.op_type == "Add"]
        return any(left != right for left, right in adds)

    model = parsed("g (float[6,2] x) => (float[6,2] y) <float[1,2] w = {1, 2}> { a = Add(x, w)  y = Neg(a) }")
    result = explained(model, fault, tmp_path)
    passing = [change for change, verdict in table(result, Topic.SIZE).items() if verdict is Verdict.PASSES]
    assert passing and all(change.endswith("changes what Add out_0 broadcasts") for change in passing)
    assert not result.explanation.limits


def test_a_value_that_is_cropped_off_is_no_size_limit(tmp_path):
    def fault(model):
        arrays = map(numpy_helper.to_array, model.graph.initializer)
        return "Mul" in ops(model) and any({-7, 7} <= set(array.flat) for array in arrays)

    model = parsed(
        "g (float[4] x) => (float[4] y) <float[4] w = {7, -7, 7, -7}> { a = Neg(x)  y = Mul(a, w) }"
    )
    result = explained(model, fault, tmp_path)
    assert Verdict.PASSES in table(result, Topic.SIZE).values() and not result.explanation.limits


@pytest.mark.parametrize("node", ["Tanh(a)", "Unsqueeze<axes = [0]>(a)"])
def test_the_opset_is_tried_with_the_same_ops(node, tmp_path):
    op = node.split("(")[0].split("<")[0]
    shape = "[2,3]" if op == "Tanh" else "[1,2,3]"
    model = parsed(f"g (float[2,3] x) => (float{shape} y) {{ a = Neg(x)  y = {node} }}", opset=11)
    result = explained(model, lambda m: op in ops(m) and m.opset_import[0].version < 13, tmp_path)
    assert table(result, Topic.OPSET) == {"opset 17 in place of 11": Verdict.PASSES}
    assert ops(model_of(result, "opset 17 in place of 11")) == [op]


def test_a_trivial_op_shows_which_op_matters(tmp_path):
    def fault(model):
        made = {name for node in nodes(model) for name in node.output}
        return any(node.op_type == "Erf" and node.input[0] in made for node in nodes(model))

    model = parsed("g (float[2,3] x) => (float[2,3] y) { a = Sin(x)  b = Erf(a)  y = Neg(b) }")
    assert table(explained(model, fault, tmp_path), Topic.OP) == {
        "Relu in place of Sin t_0": Verdict.SAME,
        "Relu in place of Erf out_0": Verdict.PASSES,
    }


@pytest.mark.slow
def test_the_same_message_about_another_op_or_type_gets_no_verdict(tmp_path):
    tool = tmp_path / "tool.sh"
    tool.write_text(
        'op=$(grep -aoE "Tanh|Relu" "$1") || exit 0; type=F32\n'
        'grep -aq "<f2" "$2" && type=F16; echo "error: cannot lower $op on $type"; exit 1'
    )
    model = parsed("g (float[2] x) => (float[2] y) { a = Sin(x)  y = Tanh(a) }")
    result = quick(model, tmp_path / "out", cmd=f"sh {tool} {{model}} {{inputs}}", explain=True)
    assert table(result, Topic.OP) == {"Relu in place of Tanh out_0": Verdict.UNDECIDED}
    assert table(result, Topic.DTYPE) == {"float16 in place of float32": Verdict.UNDECIDED}


def test_a_box_limit_is_not_called_a_weight(tmp_path):
    def limits(model):
        held = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        wanted = [n.input[2] for n in nodes(model) if n.op_type == "NonMaxSuppression" and len(n.input) > 2]
        return [int(held[name][0]) for name in wanted if name in held]

    model = parsed("""g (float[1,5,4] b, float[1,1,5] s) => (int64[K,3] y) <int64[1] most = {300}> {
        p = Sigmoid(s)  y = NonMaxSuppression(b, p, most) }""")
    result = explained(model, lambda m: 300 in limits(m), tmp_path)
    change = "NonMaxSuppression out_0 with another value in w_0, its operand max_output_boxes_per_class"
    assert table(result, Topic.OPERAND)[change] is Verdict.PASSES and limits(model_of(result, change)) != [
        300
    ]
    assert not table(result, Topic.WEIGHTS)
