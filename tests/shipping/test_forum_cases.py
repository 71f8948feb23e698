"""Each forum case ends with a model or an option that passes. The faults are planted in the stand-ins."""

import os
from pathlib import Path

import pytest

import bisect_nn
from tests.shipping.lacking import fix, kinds
from tests.standins.android.layout import install_adb
from tests.standins.qualcomm.layout import install_sdk
from tests.standins.tidl import lay_out

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parents[2] / "sample_models"


def shipped(sample, backend, folder, **setup):
    report = fix(SAMPLES / sample, backend, folder, **setup)
    assert report.passes, report.remaining
    assert not bisect_nn.run(report.model, backend, options=report.options, **setup).failed
    return [kind for kind in kinds(report) if kind != "declared shape"]


@pytest.mark.parametrize(
    ("sample", "backend", "version"),
    [("forum1_picodet.onnx", "snpe-gpu", "1.68"), ("forum3_softmax.onnx", "snpe-gpu-fp16", "2.9")],
)
def test_on_snpe_the_op_is_rewritten(sample, backend, version, tmp_path, monkeypatch):
    sdk, adb = install_sdk(tmp_path / "sdk", version, ()), install_adb(tmp_path / "adb")
    for name, value in {**sdk.env, **adb.env, "NNBISECT_CACHE": os.fspath(tmp_path / "cache")}.items():
        monkeypatch.setenv(name, value)
    assert shipped(sample, backend, tmp_path, devices=[adb.attach().device]) == ["rewrite"]


@pytest.mark.parametrize(
    ("sample", "backend", "fault", "kind"),
    [
        ("forum2_two_outputs.onnx", "tidl", "shared_output", "output"),
        ("forum4_centernet.onnx", "tidl-tvm", "memory", "no-op"),
        ("forum5_resnet.onnx", "tidl", "dense", "deny list"),
    ],
)
def test_on_tidl_one_step_is_enough(sample, backend, fault, kind, tmp_path, monkeypatch):
    sdk = lay_out(tmp_path, "9.2", [fault])
    for name, value in sdk.env.items():
        monkeypatch.setenv(name, value)
    assert shipped(sample, backend, tmp_path, python=sdk.python, stop_after="compile") == [kind]
