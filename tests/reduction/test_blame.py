"""A ticket for wrong numbers names a node whose reference values mend the original's outputs."""

import json
import subprocess
import sys

import numpy as np
import pytest

import bisect_nn
from bisect_nn import NoFailureError
from tests.backends.vendor_kit import nnbisect
from tests.standins import half
from tests.support.candidates import parsed
from tests.support.precision_models import best_boxes, decoder, normal, rms_norm

pytestmark = pytest.mark.slow
# The Sin and the Cos reach the output only faintly.
BRANCHES = """g (float[4, 8] x) => (float[4, 8] y) <float faint = {1e-3}> {
    [sin] a = Sin(x)
    [tanh] b = Tanh(x)
    [cos] c = Cos(x)
    both = Add(a, c)
    quiet = Mul(both, faint)
    y = Add(quiet, b)
}"""


def reduce(model, inputs, tmp_path, *bugs, **options):
    options = {"compare": True, "precision": "float16", "explain": False, "workaround": False, **options}
    return bisect_nn.reduce(model, cmd=half.command(*bugs), inputs=inputs, output=tmp_path / "out", **options)


@pytest.mark.parametrize("harmless", [["Sin=2"], ["Sin=2", "Cos=2"]])
def test_a_node_that_differs_alone_but_does_no_harm_is_passed_over(tmp_path, harmless):
    result = reduce(parsed(BRANCHES), {"x": normal(4, 8)}, tmp_path, "Tanh=1.5", *harmless)
    assert [culprit.name for culprit in result.culprits] == ["tanh"]
    assert (result.cause, result.explanation.confirmed) == ("toolchain", True)
    assert "Sin 'sin' differs by itself" in " ".join(result.notes)


def test_a_bug_in_many_places_is_confirmed_and_its_bundle_judges_alike(tmp_path):
    result = reduce(*decoder(blocks=3), tmp_path, "Relu=0.5", min_sqnr=30)
    assert [culprit.op_type for culprit in result.culprits] == ["Relu"]
    assert "taken out (3 nodes)" in result.explanation.confirmation
    assert "SQNR rises from" in result.explanation.confirmation
    assert not result.kept
    report = json.loads((result.bundle / "report.json").read_text())
    assert (report["failure"]["cause"], report["judging"]["min_sqnr"]) == ("toolchain", 30)
    assert report["failure"]["accuracy"]["out_0"]["sqnr_db"] == pytest.approx(6.02, abs=0.1)
    assert "an SQNR of 30 dB" in (result.bundle / "report.md").read_text()
    assert bisect_nn.replay(result.archive, cmd=half.command("Relu=0.5")).same_as_bundle
    assert not bisect_nn.replay(result.archive, cmd=half.command("Relu=0.98")).failed
    for factor, status in [("0.5", 1), ("0.98", 0)]:
        script = (result.bundle / "repro.sh").read_text().replace("Relu=0.5", f"Relu={factor}")
        (result.bundle / "again.sh").write_text(script)
        variables = {
            "NNBISECT_FILE1": half.__file__,
            "NNBISECT_PYTHON": sys.executable,
            "PATH": "/usr/bin:/bin",
        }
        done = subprocess.run(
            ["sh", result.bundle / "again.sh"], env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr


def test_no_ticket_is_written_if_no_node_removes_most_of_the_error(tmp_path):
    text = """g (float[4, 8] x) => (float[16, 8] y) {
        a = Abs(x) b = Relu(x) c = Softplus(x) d = Tanh(x) y = Concat <axis = 0> (a, b, c, d)
    }"""
    inputs, bugs = {"x": 1 + normal(4, 8) / 10}, ["Abs=1.3", "Relu=1.3", "Softplus=1.25", "Tanh=1.4"]
    with pytest.raises(
        NoFailureError, match=r"No node was found to blame: .* only goes from .*nnbisect accuracy"
    ):
        reduce(parsed(text), inputs, tmp_path, *bugs)
    assert not (tmp_path / "out/repro").exists()


def test_noise_of_an_unknown_cause_is_not_laid_on_the_last_node(tmp_path):
    text = "g (float[4, 8] x) => (float[4, 8] y) { a = Abs(x) [last] y = Neg(a) }"
    result = reduce(parsed(text), {"x": normal(4, 8)}, tmp_path, "Abs=3", "Neg=1.6", precision="int8")
    assert [culprit.op_type for culprit in result.culprits] == ["Abs"]
    assert result.cause == "unknown" and "The cause is unknown" in " ".join(result.warnings)


def test_an_overflow_gets_no_ticket_after_one_run(tmp_path):
    model, inputs = rms_norm()
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.savez(tmp_path / "x.npz", **inputs)
    words = [
        "model.onnx",
        "--inputs",
        "x.npz",
        "--cmd",
        half.command(),
        "--compare",
        "--precision",
        "float16",
    ]
    done = nnbisect(*words, "-o", "out", "-v", cwd=tmp_path)
    assert done.returncode == 1
    assert "float16 overflow in Pow" in done.stderr and "`nnbisect accuracy`" in done.stderr
    assert "run 2" not in done.stderr and not (tmp_path / "out/repro").exists()
    assert "Cause      the precision" in nnbisect("run", *words, cwd=tmp_path).stdout


def test_a_tie_is_no_failure(tmp_path):
    model, inputs = best_boxes()
    # Of two equal scores this toolchain takes the first, so the larger must come later.
    inputs["logits"] = inputs["logits"][:, ::-1].copy()
    with pytest.raises(NoFailureError, match=r"does not fail.*tie in TopK"):
        reduce(model, inputs, tmp_path)


def test_a_real_bug_in_a_choice_is_scrubbed_to_values_without_a_tie(tmp_path):
    model = parsed("g (float[2, 200] x) => (int64[2, 1] y) { e = Tanh(x) y = ArgMax <axis = 1> (e) }")
    result = reduce(model, {"x": normal(2, 200) / 4}, tmp_path, "ArgMax=0.5")
    assert [culprit.op_type for culprit in result.culprits] == ["ArgMax"] and not result.kept
    [values] = np.load(result.bundle / "inputs.npz").values()
    assert len(np.unique(values.astype("f2"))) == values.size > 1
