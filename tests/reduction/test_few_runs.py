"""What saves runs and waiting, and that no claim gets weaker for it."""

import json
import signal
import subprocess
import zipfile

import onnx
import pytest

from bisect_nn.reduction.phases import Phase
from tests.support.networks import residual_network
from tests.support.planted import NNBISECT, Planted
from tests.support.reducing import Reduced, chain

MODEL = residual_network(4, lambda net, x: net.node("Tanh", net.node("Erf", x)), size=4)


def passes_of(result):
    return {name: runs for passes in result.runs_by_phase.values() for name, runs in passes.items()}


def test_a_fault_in_the_ops_alone_takes_one_run_from_its_nodes_to_the_scrubbed_model(tmp_path):
    result = Reduced(MODEL, chain("Erf", "Tanh"), tmp_path).result
    assert result.runs_by_phase["making them plain and safe to post"] == {"all at once": 1}
    assert result.minimal and not result.kept
    assert sum(sum(passes.values()) for passes in result.runs_by_phase.values()) == result.runs


def test_ten_runs_have_failed_before_a_failure_counts_as_steady(tmp_path):
    fault, failures = chain("Erf"), []
    result = Reduced(MODEL, lambda model: fault(model) and not failures.append(model), tmp_path).result
    assert len(failures) >= 10
    assert passes_of(result)["repeat"] < 7


@pytest.mark.parametrize("lucky", ["a cut", "the end state"])
def test_a_pass_that_held_the_culprit_is_run_again_and_shows_that_the_failure_is_flaky(lucky, tmp_path):
    fault, held, spared = chain("Erf"), [], []

    def once_lucky(model):
        held.extend([model] * fault(model))
        is_due = len(held) == 2 if lucky == "a cut" else model.graph.node[0].name == "n_0"
        if fault(model) and is_due and not spared:
            return bool(spared.append(model))
        return fault(model)

    reduced = Reduced(MODEL, once_lucky, tmp_path)
    assert (reduced.ops, len(spared)) == (["Erf"], 1)
    assert any("both passed and failed" in note for note in reduced.result.notes)


def test_changes_of_size_that_fail_do_not_count_for_a_steady_failure(tmp_path):
    failed = []

    def wide(model):
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        return chain("Erf")(model) and shape[-1] > 2 and not failed.append(shape)

    failures, runs = Reduced(MODEL, wide, tmp_path).result.reproduced
    at_full_size = sum(shape in ([1, 3, 4, 4], [1, 8, 4, 4]) for shape in failed)
    assert failures == runs == 10 - at_full_size and len(failed) > 10


def test_a_path_into_a_shape_is_joined_whatever_it_carries(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 13]>
        g (float[6] x) => (int64[2] y) <int64[2] w = {2, 3}, int64 i = {0}, int64[1] axes = {0}, int64[1] rest = {3}> {
            a = Gather(w, i)  b = Unsqueeze(a, axes)  c = Concat<axis=0>(b, rest)  d = Reshape(x, c)  y = Shape(d) }""")

    def path(model):
        below = set()
        for node in model.graph.node:
            if node.op_type == "Shape" and node.input[0] in below:
                return True
            if node.op_type == "Gather" or below.intersection(node.input):
                below.update(node.output)
        return False

    assert Reduced(model, path, tmp_path).ops == ["Gather", "Shape"]


@pytest.mark.slow
def test_the_culprit_is_named_and_a_scrubbed_bundle_written_before_the_experiments(tmp_path):
    # The toolchain interrupts nnbisect in the first run that it gets once there is a bundle.
    body = f"""
        if os.path.exists({str(tmp_path / "out/repro.zip")!r}):
            os.kill(int(open({str(tmp_path / "pid")!r}).read()), signal.SIGINT)
            time.sleep(60)
        sys.exit("error: refused" if "Erf" in ops else 0)
    """
    planted = Planted(tmp_path, MODEL, body)
    command = [*NNBISECT, planted.model, "--cmd", planted.cmd, "-o", planted.output, "--json", "-v"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    (tmp_path / "pid").write_text(str(process.pid))
    printed, said = process.communicate()
    assert process.returncode == 128 + signal.SIGINT
    moments = ["fails in the same way: Erf '", "(all at once)", "(last check)", "a first bundle is in"]
    assert sorted(moments, key=said.index) == moments
    assert "for finding the nodes at fault: group test nodes" in said
    assert json.loads(printed)["safe_to_post"]
    with zipfile.ZipFile(planted.output / "repro.zip") as bundle:
        report = json.loads(bundle.read("repro/report.json"))
    assert report["explanation"]["confirmed"] is None and not report["explanation"]["experiments"]


def test_once_an_attribute_proves_needed_sizes_and_scrubbing_take_one_run(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[8,9] x) => (float[8,9] y) { y = Elu<alpha = 2.0>(x) }'
    )
    reduced = Reduced(model, lambda model: any(node.attribute for node in model.graph.node), tmp_path)
    assert reduced.result.runs_by_phase[Phase.SIMPLIFY] == {"all at once": 2, "drop attributes": 1}
    assert all(array.size == 1 for array in reduced.inputs.values())
