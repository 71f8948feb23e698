"""Real bugs of real toolchain releases, hidden in real models, come out as their smallest known triggers."""

import json
import sys

import pytest

import bisect_nn
from scripts.benchmark import hosts
from scripts.benchmark.cases import CASES
from scripts.benchmark.judge import judge
from scripts.benchmark.trace import Verdict
from scripts.samples.triggers import TRIGGERS
from scripts.toolchains import pnnx_program, python_for
from tests.quality.reducing import nnbisect, operators, reduce

pytestmark = pytest.mark.real


def fails_as_the_original(case, bundle):
    return judge(case, bundle / "model.onnx", bundle / "inputs.npz").verdict is Verdict.TARGET


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("ort_")])
def test_an_onnxruntime_failure_reduces_to_its_trigger(name, tmp_path):
    if name == "ort_int_div_zero" and sys.version_info >= (3, 14):
        pytest.skip("no onnxruntime release for this Python has the bug")
    case = CASES[name]
    assert len(operators(case.model())) >= 200
    bundle = reduce(case.model(), tmp_path, "--python", python_for("ort"))
    assert operators(bundle / "model.onnx") == TRIGGERS[name].needed
    assert fails_as_the_original(case, bundle)


@pytest.mark.parametrize(
    ("name", "environment", "options"),
    [
        ("ort_pad_avgpool", "ort-1.20.1", []),
        ("qnn_avgpool_wrong", "ort-qnn", ["--backend", "ort-qnn", "--option", "soc_model=57"]),
    ],
)
def test_wrong_numbers_reduce_to_the_operators_at_fault(name, environment, options, tmp_path):
    options = [*options, "--python", python_for(environment), "--compare"]
    bundle = reduce(hosts.buried(name, "ppocr_cls"), tmp_path, *options)
    assert operators(bundle / "model.onnx") == TRIGGERS[name].needed
    report = json.loads((bundle / "report.json").read_text())
    assert report["failure"]["cause"] == "toolchain" and report["explanation"]["confirmed"]
    again = nnbisect("run", bundle / "model.onnx", "--inputs", bundle / "inputs.npz", *options)
    assert again.returncode == 1, again.stdout + again.stderr


def test_mnns_mish_is_blamed_with_the_numbers_compared(tmp_path):
    options = {"python": python_for("mnn"), "compare": True, "workaround": False, "output": tmp_path / "out"}
    result = bisect_nn.reduce(hosts.buried("mnn_mish", "ppocr_cls"), "mnn", **options)
    assert [culprit.op_type for culprit in result.culprits] == ["Mish"] and result.explanation.confirmed


def test_a_native_converter_crash_reduces_through_cmd(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    case = CASES["pnnx"]
    bundle = reduce(case.model(), tmp_path, "--cmd", f"'{pnnx_program()}' {{model}}")
    assert len(operators(bundle / "model.onnx")) <= case.smallest
    assert fails_as_the_original(case, bundle)
