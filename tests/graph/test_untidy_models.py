"""Models as exporters write them reduce like the clean form."""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

import bisect_nn
from tests.support.reducing import Reduced, chain, nodes, ops

pytestmark = pytest.mark.slow

FAULT = chain("Mul", "Softplus")
QUICK = {"explain": False, "workaround": False, "backtrace": False}


def network(middle="m = Identity(b)", inputs="", outputs="", opsets="", functions="", shape="1, 4"):
    """`middle` makes `m` from `b`, and the fault is right after it."""
    model = parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21{opsets}]>
        net (float[{shape}] x{inputs}) => (float[{shape}] y{outputs}) <float[4] w = {{1.5, 0, 2.5, 0}}> {{
            a = Relu(x)
            b = Tanh(a)
            {middle}
            c = Mul(m, w)
            d = Softplus(c)
            e = Add(d, a)
            y = Neg(e)
        }}
        {functions}""")
    for at, node in enumerate(model.graph.node):
        node.name = f"node{at}"
    return model


def renamed(new):
    model = network()
    for named in (*model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer):
        named.name = new(named.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = map(new, list(node.input)), map(new, list(node.output))
    return model


def changed(change, **parts):
    change(model := network(**parts))
    return model


def node_names(name):
    return changed(lambda model: [setattr(node, "name", name) for node in model.graph.node])


def dynamic(**spelling):
    model = network()
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].CopyFrom(onnx.TensorShapeProto.Dimension(**spelling))
    return model


def stale(name, dtype, shape):
    return changed(
        lambda model: model.graph.value_info.append(helper.make_tensor_value_info(name, dtype, shape))
    )


def make_sparse(model):
    del model.graph.initializer[:]
    values, places = (
        numpy_helper.from_array(np.float32([1.5, 2.5]), "w"),
        numpy_helper.from_array(np.int64([0, 2])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4]))


def four_bit(dtype):
    tensor = numpy_helper.from_array(np.array([1, 2, 3, 4], dtype), "q")
    middle = "s = Constant<value_float = 0.5>() k = DequantizeLinear(q, s) m = Sub(b, k)"
    return changed(lambda model: model.graph.initializer.append(tensor), middle=middle)


def via(data_type):
    return network(f"k = Cast<to = {data_type}>(b) l = Transpose<perm = [0, 1]>(k) m = Cast<to = 1>(l)")


def fed(type_name):
    return network("k = Cast<to = 1>(extra) m = Sub(b, k)", inputs=f", {type_name}[1, 4] extra")


VALID = {
    "clean": network(),
    "no node names": node_names(""),
    "repeated node names": node_names("layer"),
    "non-ASCII names": renamed(lambda name: f"层_{name}_é"),
    "names with / : and spaces": renamed(lambda name: f"../my block/{name}:0"),
    "numbers for names": renamed(lambda name: str(int(name, 36))),
    "dimension -1": dynamic(dim_value=-1),
    "dimension ?": dynamic(dim_param="?"),
    "dimension with nothing": dynamic(),
    "value_info of nothing": stale("gone", TensorProto.FLOAT, [3]),
    "sequence inside": network("s = SplitToSequence<axis = 1>(b) m = ConcatFromSequence<axis = 1>(s)"),
    "sequence at the ends": network(
        "t = SequenceInsert(s, b) i = Constant<value_int = 0>() m = SequenceAt(t, i)",
        inputs=", seq(float[1, 4]) s",
        outputs=", seq(float[1, 4]) t",
    ),
    "optional inside": network("o = Optional(b) m = OptionalGetElement(o)"),
    "optional input": network("k = OptionalGetElement(o) m = Sub(b, k)", inputs=", optional(float[1, 4]) o"),
    "local function": network(
        "m = local.Twice(b)",
        opsets=', "local": 1',
        functions='<domain: "local", opset_import: ["": 21]> Twice (p) => (r) { q = Abs(p) r = Sum(q, q) }',
    ),
    "string inside": via(TensorProto.STRING),
    "bool inside": via(TensorProto.BOOL),
    "float16 inside": via(TensorProto.FLOAT16),
    "bfloat16 inside": via(TensorProto.BFLOAT16),
    "string input": network(
        "k = Equal(text, text) l = Cast<to = 1>(k) m = Sub(b, l)", inputs=", string[1, 4] text"
    ),
    "bool input": fed("bool"),
    "float16 input": fed("float16"),
    "bfloat16 input": fed("bfloat16"),
    "int4 weights": four_bit(ml_dtypes.int4),
    "uint4 weights": four_bit(ml_dtypes.uint4),
    "4-bit inside": network(
        "s = Constant<value_float = 0.1>() q = QuantizeLinear<output_dtype = 22>(b, s) m = DequantizeLinear(q, s)"
    ),
    "several domains": network(
        "k = ai.onnx.ml.Binarizer(b) m = com.microsoft.Gelu(k)",
        opsets=', "ai.onnx.ml": 3, "com.microsoft": 1',
    ),
}
INVALID = {
    "unsorted": changed(lambda model: model.graph.node.reverse()),
    "stale shape": stale("c", TensorProto.FLOAT, [7, 7, 7]),
    "stale type": stale("m", TensorProto.INT64, [1, 4]),
    "unknown op": network("m = NoSuchOp(b)"),
    "unknown attribute": network("m = Abs<exporter_note = 1>(b)"),
    "domain not imported": network("m = vendor.Fused(b)"),
    "tensor that nothing makes": network("m = Sub(b, nowhere)"),
    "tensor made twice": network("m = Abs(b) m = Neg(b)"),
    "output that nothing makes": network(outputs=", float[1] nowhere"),
    "output with no type": changed(lambda model: model.graph.output[0].ClearField("type")),
    "input with no shape": changed(lambda model: model.graph.input[0].type.tensor_type.ClearField("shape")),
    "graph with no name": changed(lambda model: model.graph.ClearField("name")),
}


@pytest.mark.parametrize("form", VALID)
def test_a_valid_form_reduces_by_valid_candidates(tmp_path, form):
    reduced = Reduced(VALID[form], FAULT, tmp_path)
    assert reduced.ops == ["Mul", "Softplus"]
    assert reduced.result.minimal
    assert not any("rejects" in note for note in reduced.result.notes)


@pytest.mark.parametrize("form", [form for form in VALID if "inside" in form or "4" in form])
def test_a_cut_may_fall_on_a_tensor_of_any_type(tmp_path, form):
    """The fault is the node that reads the unusual tensor, so the result must take it as an input."""
    node = next(
        node for node in VALID[form].graph.node if node.output[0] in ("k" if "weights" in form else "m")
    )

    def fault(model):
        return any((n.op_type, n.attribute) == (node.op_type, node.attribute) for n in nodes(model))

    assert Reduced(VALID[form], fault, tmp_path).ops == [node.op_type]


@pytest.mark.parametrize("form", INVALID)
def test_a_model_that_the_checker_rejects_is_reduced_and_called_invalid(tmp_path, form):
    result = bisect_nn.reduce(INVALID[form], FAULT, output=tmp_path, **QUICK)
    assert sorted(ops(onnx.load(result.model))) == ["Mul", "Softplus"]
    assert any("onnx.checker rejects" in note for note in result.notes)
    assert "rejects it" in (result.bundle / "report.md").read_text()


def test_a_model_with_a_sparse_initializer_is_valid(tmp_path):
    result = bisect_nn.reduce(changed(make_sparse), FAULT, output=tmp_path, **QUICK)
    assert sorted(ops(onnx.load(result.model))) == ["Mul", "Softplus"]
    assert not any("rejects" in note for note in result.notes)
    assert "rejects it" not in (result.bundle / "report.md").read_text()


def test_a_sparse_initializer_of_the_wrong_shape_is_still_invalid(tmp_path):
    model = changed(make_sparse)
    model.graph.sparse_initializer[0].dims[:] = [7]
    assert any("rejects" in note for note in bisect_nn.reduce(model, FAULT, output=tmp_path, **QUICK).notes)


def test_the_names_to_blame_are_the_originals(tmp_path):
    result = Reduced(VALID["non-ASCII names"], FAULT, tmp_path).result
    assert [culprit.name for culprit in result.culprits] == ["层_node3_é", "层_node4_é"]


@pytest.mark.parametrize(
    ("name", "form", "encoding"),
    [
        ("m.textproto", "textproto", "utf-8"),
        ("m.json", "json", "utf-8-sig"),
        ("m.onnxtxt", "onnxtxt", "utf-16"),
        ("m.txt", "onnxtxt", "utf-8"),
        ("m.onnx", "textproto", "utf-8"),
    ],
)
def test_text_formats(tmp_path, name, form, encoding):
    text = onnx.serialization.registry.get(form).serialize_proto(network()).decode()
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert Reduced(tmp_path / name, FAULT, tmp_path).ops == ["Mul", "Softplus"]


def test_a_read_only_folder_with_spaces_in_its_path_is_left_as_it_was(tmp_path):
    (folder := tmp_path / "my models é").mkdir()
    model = network()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([1, 2, 3, 4]), "w"))
    onnx.save(model, folder / "a b.onnx", save_as_external_data=True, location="a b.data", size_threshold=0)
    folder.chmod(0o555)

    def state():
        return {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in (folder, *folder.iterdir())}

    before = state()
    (scratch := tmp_path / "my scratch").mkdir()
    command = "sh -c 'grep -q Softplus \"$0\" && kill -SEGV $$; true' {model}"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "bisect_nn",
            "a b.onnx",
            "--cmd",
            command,
            "-o",
            "../my out",
            "--json",
            "--no-backtrace",
        ],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(scratch)},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["nodes_after"] == 1
    assert state() == before
    assert not list(scratch.iterdir())


def test_onnxruntime_takes_inputs_of_every_type_under_any_name(tmp_path):
    """Its real error, an index out of range, stays the same while all the rest is cut away."""
    model = network(
        """i = Constant<value_int = 0>() k = SequenceAt(s, i) l = OptionalGetElement(o) n = Equal(text, text)
        p = Cast<to = 1>(half) q = Where(n, k, l) r = Sum(b, p, q) m = Gather(r, index)""",
        inputs=", seq(float[1, 4]) s, optional(float[1, 4]) o, string[1, 4] text, bfloat16[1, 4] half, int64[1] index",
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = "层/my input:0"
    model.graph.node.reverse()
    assert not bisect_nn.run(model, inputs={"index": [0]}).failed
    result = bisect_nn.reduce(model, inputs={"index": [9]}, output=tmp_path, keep_weights=True, **QUICK)
    assert ops(onnx.load(result.model)) == ["Gather"]
    with pytest.raises(Exception, match="out of data bounds"):
        onnxruntime.InferenceSession(result.model).run(None, dict(np.load(result.bundle / "inputs.npz")))
