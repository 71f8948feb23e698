"""`fix --apply` repeats the steps on a new export, and proves them again."""

import json

import onnx
import pytest

from bisect_nn import InputError
from tests.backends.vendor_kit import nnbisect
from tests.shipping.lacking import assert_same, fix, kinds, lacking, lacks, network, script, unnamed
from tests.support.precision_models import normal

pytestmark = pytest.mark.slow

TOOLCHAIN = lacking("HardSigmoid", "Softsign", "Cos")


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return fix(network("HardSigmoid", "Softsign"), TOOLCHAIN, tmp_path_factory.mktemp("first")).model.parent


def test_other_weights_names_and_sizes_take_one_run(steps, tmp_path):
    new = unnamed(network("Softsign", "HardSigmoid", "Softsign", seed=1, size=6))
    report = fix(new, TOOLCHAIN, tmp_path, apply=steps)
    assert (report.passes, kinds(report), report.runs) == (True, ["rewrite", "rewrite"], 1)
    assert_same(new, report.model, {"x": normal(1, 2, 6, 6)})


def test_a_step_with_nothing_to_change_is_left_out_and_said(steps, tmp_path):
    report = fix(network("Softsign"), TOOLCHAIN, tmp_path, apply=steps)
    assert (report.passes, len(report.steps)) == (True, 1) and "finds nothing to change" in report.notes[0]


def test_a_new_failure_is_reported_and_not_searched(steps, tmp_path):
    report = fix(network("Softsign", "Cos"), TOOLCHAIN, tmp_path, apply=steps)
    assert (report.passes, report.runs) == (False, 1) and "the written file fails" in report.remaining


def test_the_command_remembers_the_toolchain_and_keeps_the_steps(tmp_path):
    onnx.save(unnamed(network("Softsign")), tmp_path / "net.onnx")
    words = ["net.onnx", "--cmd", script(tmp_path, lacks("Softsign")), "--no-bundles"]
    assert nnbisect("fix", *words, cwd=tmp_path).returncode == 0
    first = (tmp_path / "nnbisect-net/fixed/model.onnx").read_bytes()
    onnx.save(new := unnamed(network("Softsign", seed=1)), tmp_path / "net.onnx")
    done = nnbisect("fix", "--apply", "nnbisect-net/fixed", "net.onnx", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert_same(new, tmp_path / json.loads(done.stdout)["model"], {"x": normal(1, 2, 4, 4)})
    assert (tmp_path / "nnbisect-net/fixed/model.onnx").read_bytes() == first


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "magic"}, "no step 'magic"),
        ({"how": []}, "no step 'rewrite'"),
        ({"how": ["magic"]}, "no step 'rewrite magic'"),
        ({"kind": "opset", "how": ["new"]}, "no step 'opset new'"),
        ({"kind": "split", "how": ["aside"]}, "no step 'split aside'"),
        ({"change": 3}, "damaged"),
        ({"nodes": 3}, "damaged"),
    ],
)
def test_a_damaged_step_is_named(steps, change, message, tmp_path):
    content = json.loads((steps / "steps.json").read_text())
    content["steps"][0] |= change
    (tmp_path / "steps.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        fix(network("Softsign"), TOOLCHAIN, tmp_path, apply=tmp_path / "steps.json")


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "newer"), ("[", "damaged"), (None, "has no")]
)
def test_a_file_that_cannot_be_read_is_named(text, message, tmp_path):
    (tmp_path / "old").mkdir()
    if text:
        (tmp_path / "old/steps.json").write_text(text)
    with pytest.raises(InputError, match=message):
        fix(network("Softsign"), TOOLCHAIN, tmp_path, apply=tmp_path / "old")
