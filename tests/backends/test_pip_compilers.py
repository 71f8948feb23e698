"""The real tract, OpenCV, TVM, IREE, nncase, LiteRT and Vela. The heavy ones are opt-in."""

import numpy as np
import onnx
import pytest

import bisect_nn
from bisect_nn import ToolchainError
from scripts.accuracy.subject import Subject
from scripts.benchmark import hosts
from scripts.field.cases import CASES
from scripts.samples.builder import Builder
from scripts.toolchains import dotnet_root, python_for
from tests.backends.vendor_kit import bare_python, chain, nnbisect, op_types, reduce, small_conv

pytestmark = pytest.mark.real
ENVIRONMENTS = {
    "tract": "tract-0.23",
    "opencv": "opencv-4.14",
    "tvm": "tvm",
    "iree": "iree",
    "nncase": "nncase",
    "nncase-int8": "nncase",
    "litert": "onnx2tf",
    "litert-int8": "onnx2tf",
    "ethos-u": "onnx2tf",
}


def on(backend, *values):
    return pytest.param(backend, *values, marks=() if backend in ("tract", "opencv") else pytest.mark.optin)


@pytest.fixture
def python(backend, monkeypatch):
    if backend.startswith("nncase"):
        monkeypatch.setenv("DOTNET_ROOT", str(dotnet_root()))
    return python_for(ENVIRONMENTS[backend])


@pytest.mark.parametrize("backend", [on(name) for name in ENVIRONMENTS])
def test_doctor_finds_every_assumption_true(backend, python, tmp_path):
    done = nnbisect("doctor", "--backend", backend, "--python", python, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("with the right numbers") == 5


@pytest.mark.parametrize(
    ("backend", "model", "given"),
    [
        on("tract", "ppocr_cls", {}),
        on("opencv", "ppocr_cls", {}),
        on("tvm", "light_squeezenet", {}),
        on("iree", "ppocr_cls", {"options": {"opset_version": 17}}),
        on("nncase", "ppocr_cls", {}),
        on("litert", "ppocr_cls", {}),
    ],
)
def test_a_real_model_gives_the_reference_numbers(backend, model, given, python):
    result = bisect_nn.run(hosts.frozen(model), backend, python=python, compare=True, **given)
    assert not result.failed, result.summary
    assert min(one.cosine for one in result.accuracy.values()) > 0.999


@pytest.mark.parametrize("backend", [on("litert-int8"), on("ethos-u"), on("nncase-int8")])
def test_a_resnet_is_near_the_reference_at_8_bits_once_it_is_fixed(backend, python, tmp_path):
    resnet = Subject("resnet18")
    given = {"inputs": resnet.samples[0], "calibration": resnet.samples, "min_cosine": 0.98}
    fixed = bisect_nn.fix(resnet.model, backend, python=python, output=tmp_path, bundles=False, **given)
    assert fixed.passes and len(fixed.steps) == 1
    assert backend != "ethos-u" or fixed.offload.nodes > 0.9 * fixed.offload.total


@pytest.mark.parametrize(
    ("backend", "case", "ops", "words"),
    [
        on("tract", "tract_cls_raw", None, "without a determined fact"),
        on("opencv", "opencv_silero", ["If"], "'Graph' is not supported"),
        on("tvm", "tvm_cls", ["Reshape"], "Reshape requires the input new shape to be Shape"),
        on("iree", "iree_cls", ["BatchNormalization"], "failed to legalize"),
        on("nncase", "nncase_silero", ["If"], "Not Supported Onnx op: If"),
        on("ethos-u", "onnx2tf_cls", ["HardSigmoid"], "RELU_0_TO_1"),
    ],
)
def test_a_real_failure_reduces_to_one_node_and_gets_a_plain_script(
    backend, case, ops, words, python, tmp_path
):
    result = reduce(CASES[case].model(), backend, tmp_path, python=python)
    assert (result.nodes_after, result.minimal) == (1, True)
    assert (
        ops is None or op_types(result) == ops
    )  # Any node that reads an input of size -1 will do for tract.
    assert words in (result.bundle / "toolchain.log").read_text()
    assert "driverkit" not in (result.bundle / "plain.py").read_text()
    assert not any("started anew" in note for note in result.notes)


@pytest.mark.parametrize("backend", [on("tract")])
def test_fix_tries_a_backends_options(backend, python, tmp_path):
    model = small_conv()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    assert bisect_nn.run(model, backend, python=python).failed
    assert not bisect_nn.run(
        model, backend, python=python, options={"input_facts": "real"}, compare=True
    ).failed
    assert bisect_nn.fix(model, backend, python=python, output=tmp_path / "out", bundles=False).passes


@pytest.mark.parametrize("backend", [on("opencv")])
def test_a_model_that_folds_away_is_not_a_pass(backend, python):
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 13]> g () => (float[2] y) <float[2] w = {1, 2}> { y = Add(w, w) }""")
    with pytest.raises(ToolchainError, match="not exercised"):
        bisect_nn.run(model, backend, python=python)


@pytest.mark.parametrize("backend", [on("opencv")])
def test_opencv_5_gives_no_verdict_where_an_option_would_empty_its_network(backend, python):
    given = {"options": {"fusion": "off", "winograd": "off"}, "compare": True}
    assert not bisect_nn.run(small_conv(), backend, python=python, **given).failed
    with pytest.raises(ToolchainError, match="fusion=off needs OpenCV 4"):
        bisect_nn.run(small_conv(), backend, install="5.1.0.95", **given)


@pytest.mark.parametrize("backend", [on("litert")])
def test_an_output_whose_shape_fits_both_layouts_comes_back_in_onnx_layout(backend, python):
    net = Builder("cube", opset=13, ir_version=7)
    x = net.input("/image:0", [1, 4, 4, 4])
    net.output(net.relu(net.conv(x, 4, kernel=3)), "last")
    net.output(net.node("Softmax", net.conv(x, 4), axis=1), "first")
    assert not bisect_nn.run(net.model(), backend, python=python, compare=True).failed


@pytest.mark.parametrize("backend", [on("ethos-u")])
def test_vela_names_the_operator_that_stays_on_the_cpu(backend, python):
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 13]>
        g (float[1,4,6,8] x) => (float[1,4,6,8] y) { a = Relu(x)  b = Sigmoid(a)  c = Max(a, b)  y = Tanh(c) }""")
    result = bisect_nn.run(model, backend, python=python, require_offload="all")
    (node,) = result.offload.cpu
    assert result.failed and (node.name, result.offload.partitions) == ("c", 2)
    assert "mismatching quantization parameters" in node.reason


@pytest.mark.parametrize("backend", [on("nncase-int8")])
def test_a_kmodel_with_nothing_for_the_kpu_is_not_a_pass(backend, python):
    with pytest.raises(ToolchainError, match="not exercised"):
        bisect_nn.run(
            chain([1, 8], "Floor"), backend, python=python, inputs={"x": np.ones([1, 8], "float32")}
        )


@pytest.mark.parametrize("backend", [on("nncase")])
def test_a_missing_dotnet_is_named(backend, python, tmp_path, monkeypatch):
    monkeypatch.setenv("DOTNET_ROOT", str(tmp_path))
    with pytest.raises(ToolchainError, match=r"needs the \.NET 7 runtime"):
        bisect_nn.run(small_conv(), backend, python=python)


def test_a_missing_package_is_named_and_install_is_offered(tmp_path):
    python = bare_python(tmp_path)
    for backend in ENVIRONMENTS:
        with pytest.raises(ToolchainError, match=r"Run `pip install .*With --install"):
            bisect_nn.run(small_conv(), backend, python=python)
