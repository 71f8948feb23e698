"""`fix` stacks remedies, keeps those that are needed, and says truly how far it came."""

import json
import os
import signal
import subprocess
import sys
import time

import onnx
import pytest

from bisect_nn import InputError
from tests.backends.vendor_kit import nnbisect
from tests.shipping.lacking import assert_same, fix, kinds, lacking, lacks, network, script, unnamed
from tests.support.candidates import parsed
from tests.support.precision_models import normal
from tests.support.reducing import ops
from tests.support.toys import holding

pytestmark = pytest.mark.slow

X = {"x": normal(1, 2, 4, 4)}


def test_a_second_failure_keeps_the_first_fix_and_each_gets_a_bundle(tmp_path):
    model = unnamed(network("HardSigmoid", "Sin", "Softsign", "HardSigmoid"))
    report = fix(model, None, tmp_path, cmd=script(tmp_path, lacks("HardSigmoid", "Softsign")), bundles=True)
    assert (report.passes, report.remaining, kinds(report)) == (True, "", ["rewrite", "rewrite"])
    assert ["HardSigmoid" in step.cause for step in report.steps] == [True, False]
    assert not {"HardSigmoid", "Softsign"} & set(ops(onnx.load(report.model)))
    assert_same(model, report.model, X)
    assert report.whole_runs <= 6
    assert [ops(onnx.load(one.bundle / "model.onnx")) for one in report.bundles] == [
        ["HardSigmoid"],
        ["Softsign"],
    ]
    assert [holding(one.archive, "private") for one in report.bundles] == [[], []]
    assert all(f"Cause:   {step.cause}" in report.page.read_text() for step in report.steps)


def test_a_model_that_passes_is_handed_back_as_it_is(tmp_path):
    onnx.save(network("Sin"), tmp_path / "net.onnx")
    report = fix(tmp_path / "net.onnx", lacking("Cos"), tmp_path)
    assert (report.passes, report.steps, report.runs) == (True, [], 1)
    assert report.model.read_bytes() == (tmp_path / "net.onnx").read_bytes()


def test_a_step_that_a_later_one_makes_needless_is_dropped(tmp_path):
    """A newer opset mends the first failure, and the rewrite that the second needs mends both."""
    (tmp_path / "tool.py").write_text(
        "import sys, onnx\n"
        "model = onnx.load(sys.argv[1])\n"
        "if any(node.op_type == 'Neg' for node in model.graph.node):\n"
        "    sys.exit('error: no kernel' if model.opset_import[0].version > 12 else 'error: old opset')\n"
    )
    model = parsed("g (float[2,3] x) => (float[2,3] y) { t = Sin(x)  y = Neg(t) }", opset=11)
    report = fix(model, None, tmp_path, cmd=f"{sys.executable} {tmp_path}/tool.py {{model}}")
    assert (report.passes, kinds(report)) == (True, ["rewrite"])
    assert onnx.load(report.model).opset_import[0].version == 11


def test_what_cannot_be_mended_is_named_and_the_progress_is_kept(tmp_path):
    cmd = script(tmp_path, lacks("HardSigmoid", "Sin"))
    report = fix(unnamed(network("HardSigmoid", "Sin")), None, tmp_path, cmd=cmd)
    assert (report.passes, kinds(report)) == (False, ["rewrite"])
    assert "no kernel for Sin" in report.remaining and "Sin 'private2'" in report.remaining and report.tried
    assert "HardSigmoid" not in ops(onnx.load(report.model))
    assert "does NOT pass" in report.page.read_text() and "--allow split" in " ".join(report.notes)


def test_the_written_file_decides(tmp_path):
    """This toolchain takes a mended model once, and never again."""
    body = f"""{lacks("Softsign")}
        grep -aq Conv "$1" && grep -aq Abs "$1" || exit 0
        test -e {tmp_path}/seen && echo "error: out of luck" && exit 1
        : > {tmp_path}/seen"""
    report = fix(unnamed(network("Softsign")), None, tmp_path, cmd=script(tmp_path, body))
    assert not report.passes and "the written file fails" in report.remaining


def test_the_budget_holds_and_the_same_command_goes_on(tmp_path):
    model = unnamed(network("HardSigmoid", "Sin", "Softsign"))
    cmd = script(tmp_path, f"echo >> {tmp_path}/runs\n" + lacks("HardSigmoid", "Softsign"))
    needed = fix(model, None, tmp_path, cmd=cmd, output=tmp_path / "at once")
    (tmp_path / "runs").unlink()
    first = fix(model, None, tmp_path, cmd=cmd, max_runs=needed.runs - 3)
    assert len((tmp_path / "runs").read_text()) == first.runs <= needed.runs - 3
    assert "the budget ran out" in first.stopped and first.steps
    second = fix(model, None, tmp_path, cmd=cmd)
    assert (second.passes, second.steps) == (True, needed.steps) and second.runs < needed.runs


def test_every_sample_must_pass(tmp_path):
    model = parsed("g (float[n] x) => (float[n] y) { y = Softsign(x) }")
    cmd = script(tmp_path, 'test $(wc -c < "$2") -gt 2000 || exit 0\n' + lacks("Softsign")) + " {inputs}"
    report = fix(model, None, tmp_path, cmd=cmd, inputs=[{"x": normal(8)}, {"x": normal(1000)}])
    assert (report.passes, kinds(report)) == (True, ["rewrite"]) and "on 2 samples" in report.checked


def test_the_command_exits_with_the_verdict_and_prints_the_contracts_keys(tmp_path):
    onnx.save(unnamed(network("Softsign", "Sin")), tmp_path / "net.onnx")
    words = ["fix", "net.onnx", "--no-bundles", "--cmd"]
    done = nnbisect(*words, script(tmp_path, lacks("Softsign")), "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, result["passes"], result["options"], result["remaining"]) == (0, True, {}, "")
    assert (tmp_path / result["model"]).is_file() and len(result["steps"]) == 1 and result["runs"] > 2
    done = nnbisect(*words, script(tmp_path, lacks("Sin")), cwd=tmp_path)
    assert done.returncode == 1 and "does NOT pass" in done.stdout and "no kernel for Sin" in done.stdout


def test_ctrl_c_keeps_the_earlier_result(tmp_path):
    onnx.save(unnamed(network("Softsign")), tmp_path / "net.onnx")
    wait = f"test -e {tmp_path}/wait && : > {tmp_path}/started && sleep 600"
    cmd = script(tmp_path, f"{lacks('Softsign')}\n{wait}")
    earlier = fix(tmp_path / "net.onnx", None, tmp_path, cmd=cmd).model
    content, _ = earlier.read_bytes(), (tmp_path / "wait").touch()
    words = [sys.executable, "-m", "bisect_nn", "fix", "net.onnx", "--cmd", cmd, "-o", "out"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "started").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Traceback" not in errors and earlier.read_bytes() == content


def test_bad_usage_is_refused_and_the_users_model_is_never_overwritten(tmp_path):
    with pytest.raises(InputError, match="--allow takes split or precision, not 'magic'"):
        fix(network("Sin"), lacking(), tmp_path, allow="magic")
    fixed = fix(network("Softsign"), lacking("Softsign"), tmp_path).model
    content = fixed.read_bytes()
    with pytest.raises(InputError, match=r"model\.onnx"):
        fix(fixed, lacking("Abs"), tmp_path)
    assert fixed.read_bytes() == content
