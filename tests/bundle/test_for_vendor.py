"""The plain script and the toolchain's own products: in the bundle only after a run with the same failure."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from scripts.samples.triggers import standalone
from scripts.toolchains import python_for
from tests.backends.vendor_kit import chain, small_conv
from tests.support.toys import holding, members, quick, small_model, toy

DRIVER = """
import os
from driverkit import main

def run(job, _):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write("x")
    model = open(job.model, "rb").read()
    job.stage("quantize")
    with open("net.int8", "wb") as file:
        file.write({product})
    job.share("net.int8", "the quantized model")
    job.script("import os", "model = open('net.int8', 'rb').read()")
    job.stage("compile")
    {step}
    if b"Tanh" in model:
        raise ValueError("no kernel for Tanh at level " + os.environ["LEVEL"])

main(lambda job: None, run)
"""
RAISE = "raise ValueError('no kernel for Tanh at level ' + os.environ['LEVEL'])"
FAITHFUL = f"""job.script("if b'Tanh' in model: {RAISE}")"""


@pytest.fixture
def reduce(tmp_path, monkeypatch):
    def reduce(step=FAITHFUL, product="model", **options):
        (tmp_path / "npu").mkdir(exist_ok=True)
        (tmp_path / "npu/backend.toml").write_text('[names.npu]\n[environment]\nLEVEL = "high"\n')
        (tmp_path / "npu/driver.py").write_text(DRIVER.format(step=step, product=product))
        (tmp_path / "calls").write_text("")
        monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
        result = quick(chain([2], "Tanh"), tmp_path / "out", backend=tmp_path / "npu", **options)
        return result, offered(result)

    return reduce


def offered(result):
    return json.loads((result.bundle / "report.json").read_text())["for_vendor"]


def run_plain(result, python=sys.executable):
    return subprocess.run(
        [python, "-I", "plain.py"], cwd=result.bundle, env={}, capture_output=True, text=True
    )


def test_a_users_backend_gets_its_script_and_product_for_two_runs(reduce, tmp_path):
    result, vendor = reduce()
    assert vendor == {"script": "plain.py", "files": {"net.int8": "the quantized model"}, "notes": []}
    assert (result.bundle / "net.int8").read_bytes() == result.model.read_bytes()
    assert "ValueError: no kernel for Tanh at level high" in run_plain(result).stderr
    assert result.runs == len((tmp_path / "calls").read_text()) + 1
    for page in ("report.md", "report.html"):
        assert "raise ValueError" in (result.bundle / page).read_text().partition("To reproduce")[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("job.script('pass')", "did not show the same failure"),
        ("""job.script("raise ValueError('the licence has expired')")""", "did not show the same failure"),
        (FAITHFUL.replace('("', '("import driverkit", "', 1), "did not show the same failure"),
        ("pass", "none for the stage that fails"),
    ],
    ids=["passes", "other failure", "needs driverkit", "stops short"],
)
def test_a_script_that_does_not_show_the_failure_is_left_out(reduce, step, why):
    result, vendor = reduce(step)
    assert not vendor["script"] and "repro/plain.py" not in members(result.archive)
    assert why in (result.bundle / "report.md").read_text() and list(vendor["files"]) == ["net.int8"]


@pytest.mark.slow
def test_a_product_that_records_a_local_path_is_left_out(reduce, tmp_path):
    result, vendor = reduce(product="b'\\0' + __file__.encode() + b'\\0' + model")
    assert holding(result.archive, str(tmp_path)) == [] and vendor["files"] == {}
    assert "net.int8 is left out: it has a path or name of this machine." in vendor["notes"]


def test_the_limit_on_runs_holds(reduce):
    result, vendor = reduce(max_runs=4)
    assert result.runs == 4 and not vendor["script"] and "the budget left no run" in vendor["notes"][0]


def test_a_command_takes_no_run_for_it(tmp_path):
    tool = toy(tmp_path, first=f"printf x >> {tmp_path}/calls")
    result = quick(small_model(), tmp_path / "out", cmd=f"{tool} {{model}}")
    assert offered(result) == {"script": "", "files": {}, "notes": []}
    assert result.runs == len((tmp_path / "calls").read_text())


# In 8 bits, the HTP gets the reciprocals of small values wrong.
SMALL_VALUES = np.linspace(0.004, 0.009, 192, dtype="f4").reshape(1, 3, 8, 8)
TIGHT = {"rtol": 1e-6, "atol": 1e-7}


@pytest.mark.real
@pytest.mark.parametrize(
    ("backend", "model", "options", "sign", "product"),
    [
        ("ort", standalone("ort_layernorm_no_bias"), {"options": {"execution_mode": "parallel"}}, None, None),
        ("openvino", chain([2, 3, 3], "Det"), {}, "No conversion rule found", None),
        ("mnn", chain([2, 3], "Hardmax"), {}, "These Op Not Support", None),
        ("mnn-int8", small_conv(), TIGHT, "Not equal to tolerance", "quantized.mnn"),
        (
            "ort-qnn-int8",
            chain([1, 3, 8, 8], "Reciprocal"),
            {"compare": True, "repeat": 2, "inputs": {"x": SMALL_VALUES}, "options": {"soc_model": 57}},
            "Not equal to tolerance",
            "qdq.onnx",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and value.islower() else "",
)
def test_the_script_of_a_real_toolchain_fails_by_itself(tmp_path, backend, model, options, sign, product):
    python = python_for(backend.removesuffix("-int8"))
    result = quick(model, tmp_path / "out", backend=backend, python=python, **options)
    assert list(offered(result)["files"]) == list(filter(None, [product]))
    if product == "qdq.onnx":
        graph = onnx.load(result.bundle / product).graph
        assert "QuantizeLinear" in [node.op_type for node in graph.node] and graph.input[0].name == "in_0"
    script, done = (result.bundle / "plain.py").read_text(), run_plain(result, python)
    assert "driverkit" not in script and len(script.splitlines()) < 35
    assert (done.returncode == 1 and sign in done.stdout + done.stderr) if sign else done.returncode == -11
