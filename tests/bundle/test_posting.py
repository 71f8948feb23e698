"""What a bundle holds of the user's, and whether it is called safe to post."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from bisect_nn.bundle import write
from bisect_nn.cli.summary import summary
from tests.regress.rig import Rig
from tests.support.networks import residual_network
from tests.support.toys import holding, members, quick, run_script, small_model, toy

ECHO = 'echo "arguments: $*"; env | grep zq7'


def test_secrets_of_the_environment_and_the_command_stay_out(tmp_path, monkeypatch):
    variables = {"hf_token": "zq7lower", "A_APIKEY": "zq7k", "NOTE": "zq7note", "proxy": "http://b:zq7pw@p:1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    command = f"MY_TOKEN=zq7set {toy(tmp_path, first=ECHO)} {{model}} --token=zq7flag --password zq7next"
    result = quick(small_model(), tmp_path / "out", cmd=command)
    assert (holding(result.archive, "zq7"), result.kept, result.safe_to_post) == ([], [], True)
    assert "your command or options are shown" in summary(result)

    given = {"NNBISECT_PROGRAM": tmp_path / "toy.sh", "NNBISECT_WORD1": "one", "NNBISECT_WORD2": "two"}
    assert run_script(result.archive, tmp_path / "a", **given).returncode == 3
    assert "--token=one --password two" in run_script(result.archive, tmp_path, MY_TOKEN="x", **given).stdout


def test_folders_stay_out_in_every_form(tmp_path):
    (config := tmp_path / "zq7 client/zq7project/settings.yaml").parent.mkdir(parents=True)
    config.touch()
    words = f"'{config}' -I{tmp_path}/zq7inc file://{tmp_path}/zq7url/x.json '/zq7 top/zq7 new/out.bin'"
    result = quick(small_model(), tmp_path / "out", cmd=f"{toy(tmp_path, first=ECHO)} {{model}} {words}")
    assert (holding(result.archive, "zq7"), result.kept) == ([], [])
    log = (result.bundle / "toolchain.log").read_text()
    assert "<path>/settings.yaml -I<path> file://<path>/x.json <path>/out.bin" in log


def one_node(node, element=TensorProto.FLOAT, result=TensorProto.FLOAT):
    ends = ([helper.make_tensor_value_info(n, t, [1, 3])] for n, t in (("x", element), ("y", result)))
    opsets = {"ai.onnx.ml": 3, node.domain: 3 if node.domain == "ai.onnx.ml" else 1, "": 18}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(helper.make_graph([node], "g", *ends), ir_version=8, opset_imports=imports)


def make(op, domain, **attributes):
    return helper.make_node(op, ["x"], ["y"], domain=domain, **attributes)


OWN = {"zq7a": 0.73125, "zq7b": 31337, "zq7c": [31337, 2], "zq7d": "zq7text"}
GRAMS = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0], "mode": "TF"}
WHOLE = TensorProto.INT64
TYPE = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, ["zq7size"]))


@pytest.mark.parametrize(
    "model",
    [
        *(
            one_node(make("zq7Op", domain, **OWN))
            for domain in ("", "zq7.co", "ai.onnx.contrib", "com.microsoft")
        ),
        one_node(make("Binarizer", "ai.onnx.ml", threshold=0.73125)),
        one_node(
            make("LabelEncoder", "ai.onnx.ml", keys_int64s=[31337, 2], values_int64s=[3, 31337]), WHOLE, WHOLE
        ),
        one_node(
            make("TfIdfVectorizer", "", ngram_indexes=[0, 1, 2], pool_int64s=[31337, 2, 5], **GRAMS), WHOLE
        ),
        one_node(make("zq7Op", "zq7.co", type=TYPE)),
    ],
    ids=lambda model: f"{model.graph.node[0].domain}.{model.graph.node[0].op_type}",
)
def test_the_names_and_attributes_of_custom_and_classical_ops_are_scrubbed(tmp_path, model):
    count = len(model.graph.node[0].attribute)
    result = quick(model, tmp_path, backend=lambda m: any(len(n.attribute) == count for n in m.graph.node))
    assert len(onnx.load(result.model).graph.node[0].attribute) == count
    posted = f"{onnx.load(result.model)} {members(result.archive)}"
    assert [mark for mark in ("zq7", "31337", "0.7312") if mark in posted] == []
    assert result.kept == [] and not result.shows_command


def test_an_op_that_onnxruntime_defines_keeps_its_name(tmp_path):
    model = one_node(make("QuickGelu", "com.microsoft", alpha=1.5))
    result = quick(model, tmp_path, backend=lambda m: any(node.domain for node in m.graph.node))
    assert (onnx.load(result.model).graph.node[0].op_type, result.kept) == ("QuickGelu", [])


def test_the_last_check_lists_what_a_writer_forgot(tmp_path, monkeypatch):
    model = residual_network(1, middle=lambda net, x: net.node("Tanh", x), size=4)
    model.graph.node[0].name = "zq7layer"
    weights = onnx.numpy_helper.to_array(max(model.graph.initializer, key=lambda t: np.prod(t.dims)))
    (home := tmp_path / "zq7client").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("CUSTOMER", "zq7acme")
    honest = write.add_for_vendor

    def forgetful(bundle, *rest):
        (bundle / "extra.bin").write_bytes(
            f"zq7layer\0zq7client\0zq7acme\0{home}/a\0".encode() + weights.tobytes()
        )
        return honest(bundle, *rest)

    monkeypatch.setattr(write, "add_for_vendor", forgetful)
    result = quick(model, tmp_path / "out", cmd=f"{toy(tmp_path)} {{model}}")
    assert sorted(result.kept) == [
        "the environment's value 'zq7acme', in extra.bin",
        "the folder name 'zq7client', in extra.bin",
        "the name 'zq7layer', in extra.bin",
        f"the path '{home}/a', in extra.bin",
        "values of the original's weights, in extra.bin",
    ]
    assert json.loads((result.bundle / "report.json").read_text())["kept"] == result.kept


def test_a_secret_in_an_included_file_makes_the_bundle_unsafe(tmp_path, monkeypatch):
    monkeypatch.setenv("SDK_TOKEN", "zq7token")
    script = toy(tmp_path, first="# zq7token")
    result = quick(small_model(), tmp_path / "out", cmd=f"{script} {{model}}", include=script)
    assert not result.safe_to_post and "include/toy.sh" in result.why_not_safe[0]
    assert holding(result.archive, "zq7token") == ["repro/include/toy.sh"]


@pytest.mark.parametrize(
    ("options", "reason", "step"),
    [
        ({"max_runs": 3}, "of its architecture", "--max-runs"),
        ({"keep_weights": True}, "not scrubbed", "without --keep-weights"),
    ],
)
def test_a_bundle_that_shows_too_much_says_so_and_what_to_run(tmp_path, options, reason, step):
    model = residual_network(8, middle=lambda net, x: net.node("Tanh", x), size=4)
    result = quick(model, tmp_path / "out", cmd=f"{toy(tmp_path)} {{model}}", **options)
    assert not result.safe_to_post
    assert result.architecture_shown == pytest.approx(result.nodes_after / result.nodes_before, abs=1e-4)
    assert all(words in summary(result) for words in ("NOT safe to post", reason, step))
    assert "not safe to post" in (result.bundle / "report.md").read_text()
    assert quick(model, tmp_path / "out", cmd=f"{toy(tmp_path)} {{model}}").safe_to_post


def test_a_night_says_which_bundles_are_not_safe_to_post(tmp_path):
    rig = Rig(tmp_path, long="Abs Neg Cos Exp " * 10 + "Sin" + " Abs Neg" * 10)
    rig.suite.write_text(rig.suite.read_text().replace("[reduce]\n", "[reduce]\nmax_runs = 3\n"))
    rig.release("1", {"Sin": "segv"})
    (cause,) = rig.night(reduce=True).causes
    assert cause.bundle and not cause.safe_to_post
    for page in ("index.html", "summary.md", "summary.json"):
        text = (rig.out / page).read_text()
        assert "NOT safe to post" in text and "of its architecture" in text


def test_a_bundle_that_needs_many_real_values_is_not_safe(tmp_path):
    weight = np.random.default_rng(0).random(600, np.float32)
    model = one_node(helper.make_node("Add", ["x", "w"], ["y"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight.reshape(200, 3), "w"))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 200
    result = quick(model, tmp_path, backend=lambda m: weight.tobytes() in m.SerializeToString())
    assert (result.safe_to_post, result.why_not_safe) == (False, ["It has 600 of your values."])
