"""CPU fallback on Qualcomm's real HTP compiler, in one run, in a reduction and over several nights."""

import numpy as np
import onnx
import pytest

import bisect_nn
from bisect_nn.regress.run import RegressOptions, run_regression
from scripts.real_models import fetch
from scripts.toolchains import python_for
from tests.backends.vendor_kit import op_types, reduce, small_conv

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def htp():
    return {"python": python_for("ort-qnn"), "options": {"soc_model": 57}, "stop_after": "compile"}


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {text}')


def chain(ops, batch=1):
    ops = ops.split()
    nodes = " ".join(f'["layer{at}"] t{at + 1} = {op}(t{at})' for at, op in enumerate(ops))
    return parsed(f"(float[{batch}, 8] t0) => (float[{batch}, 8] t{len(ops)}) {{ {nodes} }}")


SIGNS_AGREE = parsed(
    """(float[1, 8] a, float[1, 8] b) => (float[1, 8] y) <float zero = {0}> {
        p = Less(a, zero)  q = Less(b, zero)  ["same_sign"] e = Equal(p, q)
        f = Cast<to = 1>(e)  y = Mul(f, a) }"""
)


def test_equal_on_bool_is_named_with_the_validators_reason_and_reduced_in_few_runs(htp, tmp_path):
    [node] = bisect_nn.run(SIGNS_AGREE, "ort-qnn", **htp).offload.cpu
    assert (node.name, node.op_type) == ("same_sign", "Equal")
    assert node.reason.startswith("Unsupported input/output datatypes requested for the HTP Op")
    result = reduce(SIGNS_AGREE, "ort-qnn", tmp_path, require_offload="all", **htp)
    assert (op_types(result), result.minimal, result.runs <= 15) == (["Equal"], True, True)
    explained = reduce(
        SIGNS_AGREE, "ort-qnn", tmp_path, require_offload="all", explain=True, **htp
    ).explanation
    assert [one.change for one in explained.experiments if one.result == "passes"] == [
        "int32 in place of bool"
    ]


def test_the_ort_backend_reports_the_same_through_the_plugin(htp, monkeypatch):
    monkeypatch.chdir(next(htp["python"].parent.parent.glob("lib/*/site-packages/onnxruntime_qnn")))
    plugin = {"provider_library": "libonnxruntime_providers_qnn.so", "backend_path": "libQnnHtp.so"}
    options = {"provider": "QNN", "soc_model": 57, **plugin}
    offload = bisect_nn.run(chain("Relu Cosh Sigmoid"), python=htp["python"], options=options).offload
    assert (offload.nodes, offload.total, offload.partitions) == (2, 3, 2)
    assert [(node.name, "not supported by QNN" in node.reason) for node in offload.cpu] == [("layer1", True)]


def test_quantizing_the_inputs_on_the_cpu_is_no_fallback(htp):
    assert not bisect_nn.run(small_conv(), "ort-qnn-int8", require_offload="all", **htp).failed


def test_silero_has_one_node_offloaded_and_its_if_to_blame(htp, tmp_path):
    offload = bisect_nn.run(fetch("silero_vad"), "ort-qnn", output=tmp_path, **htp).offload
    assert (offload.nodes, offload.total, len(offload.cpu)) == (1, 74, 73)
    assert [node.reason for node in offload.cpu if node.name == "If_0"] == [
        "If branches must produce exactly 1 output."
    ]


def test_raw_ppocr_cls_is_offloaded_only_once_pinned(htp, tmp_path):
    result = bisect_nn.run(fetch("ppocr_cls"), "ort-qnn", input_shapes="1x3x48x192", output=tmp_path, **htp)
    assert (result.failed, result.offload.cpu, result.pinned.as_given.offload.nodes) == (False, [], 0)
    assert not bisect_nn.run(result.pinned.model, "ort-qnn", require_offload="all", **htp).failed


def nights(folder, htp, model_keys, toolchain_keys):
    (folder / "suite.toml").write_text(
        f"[reduce]\nexplain = false\nworkaround = false\n[[models]]\npath = 'net.onnx'\n{model_keys}\n"
        f"[[toolchains]]\nname = 'htp'\npython = '{htp['python']}'\noptions = {{ soc_model = 57 }}\n{toolchain_keys}"
    )
    return lambda reduce: run_regression(folder / "suite.toml", folder / "out", RegressOptions(reduce=reduce))


def test_re_exports_that_offload_half_and_then_nothing_are_red_and_reduced(htp, tmp_path):
    night, seen = nights(tmp_path, htp, "", "backend = 'ort-qnn'\nstop_after = 'compile'"), []
    for model in (chain("Relu Sigmoid"), chain("Relu Cosh"), chain("Sinh"), chain("Relu Sigmoid", batch="n")):
        onnx.save(model, tmp_path / "net.onnx")
        summary = night(reduce=True)
        seen.append((summary.exit_status, [cause.op_types for cause in summary.causes if cause.models]))
    assert seen == [(0, []), (1, [["Cosh"]]), (1, [["Sinh"]]), (1, [["Relu"]])]
    assert summary.cells[0].summary.startswith(
        "for the file as given, with its dynamic shapes, offloaded nodes dropped"
    )


def test_a_slight_mismatch_that_becomes_garbage_is_a_changed_failure(htp, tmp_path):
    keys = "inputs = 'x.npz'\ncalibration = 'calibration.npz'"
    night = nights(tmp_path, htp, keys, "backend = 'ort-qnn-int8'\nrtol = 0.001\natol = 0")
    onnx.save(small_conv(), tmp_path / "net.onnx")
    x, states = np.random.RandomState(0).uniform(-1, 1, [1, 3, 8, 8]).astype(np.float32), []
    np.savez(tmp_path / "x.npz", x=x)
    for scale in (1, 1.05, 0.01):
        np.savez(tmp_path / "calibration.npz", x=x * np.float32(scale))
        states.append(night(reduce=False).cells[0].state.value)
    assert states == ["known failure", "known failure", "changed failure"]
