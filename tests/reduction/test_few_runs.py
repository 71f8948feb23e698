"""What saves runs and waiting, and that no claim gets weaker for it."""

import json
import signal
import subprocess
import zipfile

import pytest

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


def test_nine_runs_have_failed_before_a_failure_counts_as_steady(tmp_path):
    fault, failures = chain("Erf"), []
    result = Reduced(MODEL, lambda model: fault(model) and not failures.append(model), tmp_path).result
    assert len(failures) >= 9
    assert passes_of(result)["repeat"] < 7


def test_a_pass_that_held_the_culprit_brings_back_all_the_repeats(tmp_path):
    fault, held = chain("Erf"), []

    def once_lucky(model):
        held.extend([model] * fault(model))
        return fault(model) and len(held) != 2

    reduced = Reduced(MODEL, once_lucky, tmp_path)
    assert reduced.ops == ["Erf"]
    assert passes_of(reduced.result)["repeat"] == 7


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
