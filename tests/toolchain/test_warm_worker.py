"""The warm worker, with a real driver in real processes."""

import json
import textwrap
import threading
from pathlib import Path

import psutil
import pytest

import bisect_nn
from bisect_nn import Kind
from bisect_nn.failure import Status
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.toolchain.config import make_config
from bisect_nn.toolchain.kinds.base import Cancelled, Start
from bisect_nn.toolchain.runner import Runner
from bisect_nn.toolchain.trivial import trivial_models
from tests.support.networks import residual_network

MODEL = residual_network(4, lambda net, x: net.node("Erf", x), size=4)
DRIVER = """\
import json, os, signal, subprocess, sys, tempfile, threading, time
from driverkit import main

IMPORTED_BY, STATE, SCRATCH = os.getpid(), [], tempfile.gettempdir()
print("the toolchain's banner")
{on_import}

def run(job, _):
    has_erf, is_fork = b'"\\x03Erf' in open(job.model, "rb").read(), os.getpid() != IMPORTED_BY
    with open({record!r}, "a+") as file:
        print(json.dumps([is_fork, IMPORTED_BY, job.node_count]), file=file)
        file.seek(0)
        number = len(file.readlines())
{on_run}

main(lambda job: job.version("1"), run)
"""


class Backend:
    """`on_run` sees `has_erf`, `is_fork` and `number`, which counts the runs from 1."""

    def __init__(self, folder, on_run, on_import="", manifest="warm = true"):
        self.folder, self._record = folder / "backend", folder / "runs"
        self.folder.mkdir()
        (self.folder / "backend.toml").write_text(f"{manifest}\n[names.own]\n")
        body = textwrap.indent(textwrap.dedent(on_run), "    ")
        driver = DRIVER.format(on_import=on_import, on_run=body, record=str(self._record))
        (self.folder / "driver.py").write_text(driver)

    @property
    def runs(self):
        return [json.loads(line) for line in self._record.read_text().splitlines()]

    @property
    def forked(self):
        return [is_fork for is_fork, _, _ in self.runs]

    def reduce(self, **given):
        output = self.folder.with_name(f"out-{len(given)}")
        return bisect_nn.reduce(
            MODEL, self.folder, output=output, explain=False, workaround=False, backtrace=False, **given
        )

    def warm_runs(self, count, **given):
        with Workspace() as workspace, Runner.open(make_config(self.folder, given)) as runner:
            model = next(trivial_models(workspace))
            return [runner.run(model, runner.classifier(model), start=Start.WARM) for _ in range(count)]


CRASH = "if has_erf: os.kill(os.getpid(), signal.SIGSEGV)"


def test_only_the_original_and_the_last_check_start_cold_and_the_result_is_the_cold_one(tmp_path):
    backend = Backend(tmp_path, CRASH)
    warm = backend.reduce()
    assert backend.forked == [False, *[True] * (warm.runs - 2), False]
    assert len({importer for is_fork, importer, _ in backend.runs if is_fork}) == 1
    cold = backend.reduce(warm=False)
    assert not any(backend.forked[warm.runs :])
    assert (warm.model.read_bytes(), warm.signature) == (cold.model.read_bytes(), cold.signature)


def test_a_backend_that_does_not_ask_for_it_is_never_forked(tmp_path):
    backend = Backend(tmp_path, CRASH, manifest="")
    assert backend.reduce().nodes_after == 1
    assert not any(backend.forked)


def test_no_state_file_or_process_of_one_run_reaches_the_next(tmp_path):
    body = f"""
        assert not STATE and "LEAK" not in os.environ and not os.path.exists("leak")
        assert os.listdir(SCRATCH) == ["from the import"] and os.isatty(1)
        assert number == 1 or not os.path.exists("/proc/" + open({str(tmp_path / "pid")!r}).read())
        STATE.append(1)
        os.environ["LEAK"] = "1"
        for path in ("leak", SCRATCH + "/leak"):
            open(path, "w").close()
        daemon = subprocess.Popen(["sleep", "300"], start_new_session=True)
        with open({str(tmp_path / "pid")!r}, "w") as file:
            file.write(str(daemon.pid))
        print("run", number)
    """
    backend = Backend(tmp_path, body, on_import="open(SCRATCH + '/from the import', 'w').close()")
    logs = [outcome.observation.log for outcome in backend.warm_runs(3)]
    assert logs == [f"the toolchain's banner\nrun {number}\n" for number in (1, 2, 3)]
    assert backend.forked == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mischief", "kind"),
    [
        ("os.kill(os.getpid(), signal.SIGBUS)", Kind.SIGNAL),
        ("signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(300)", Kind.HANG),
        ("STATE.append(b'x' * (600 << 20)); time.sleep(300)", Kind.OUT_OF_MEMORY),
    ],
    ids=["crash", "hang", "memory"],
)
def test_limits_hold_in_a_fork_and_the_same_worker_serves_the_next_run(mischief, kind, tmp_path):
    backend = Backend(tmp_path, f"if number == 1: {mischief}")
    first, second = backend.warm_runs(2, timeout=3 if kind is Kind.HANG else 60, memory="300M")
    assert (first.kind, second.status) == (kind, Status.PASS)
    assert backend.runs[0] == backend.runs[1] and backend.forked[0]


def test_memory_that_the_import_took_counts_against_a_fork(tmp_path):
    backend = Backend(
        tmp_path, "STATE.append(b'x' * (150 << 20)); time.sleep(20)", "HELD = b'y' * (200 << 20)"
    )
    assert backend.warm_runs(1, memory="350M")[0].kind is Kind.OUT_OF_MEMORY
    assert backend.forked == [True]


def test_a_worker_that_is_killed_is_started_again(tmp_path):
    backend = Backend(tmp_path, "if number == 1: os.kill(IMPORTED_BY, signal.SIGKILL); time.sleep(0.2)")
    assert [outcome.status for outcome in backend.warm_runs(3)] == [Status.PASS] * 3
    assert backend.forked == [True, False, True]


def test_a_cancelled_fork_and_its_worker_end_with_the_runner(tmp_path):
    backend, cancel = Backend(tmp_path, "time.sleep(300)"), threading.Event()
    with Workspace() as workspace, Runner.open(make_config(backend.folder, {})) as runner:
        model = next(trivial_models(workspace))
        runner.warm_up(cancel)
        threading.Timer(0.3, cancel.set).start()
        with pytest.raises(Cancelled):
            runner.run(model, runner.classifier(model), start=Start.WARM, cancel=cancel)
    driver = str(Path(backend.folder, "driver.py"))
    assert not [one for one in psutil.process_iter(["cmdline"]) if driver in (one.info["cmdline"] or ())]


@pytest.mark.parametrize(
    "on_import",
    [
        "threading.Thread(target=time.sleep, args=[300], daemon=True).start()",
        "subprocess.Popen(['sleep', '300'])",
    ],
    ids=["thread", "helper"],
)
def test_a_toolchain_that_a_fork_would_break_runs_cold_with_a_note(on_import, tmp_path):
    backend = Backend(tmp_path, CRASH, on_import)
    result = backend.reduce()
    assert result.nodes_after == 1 and not any(backend.forked)
    assert any("started anew for each run" in note for note in result.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "condition",
    ["has_erf and not is_fork", "b'Relu' in open(job.model, 'rb').read() if is_fork else has_erf"],
)
def test_a_failure_that_differs_in_a_fork_is_reduced_cold(condition, tmp_path):
    result = Backend(tmp_path, f"if {condition}: os.abort()").reduce()
    assert [culprit.op_type for culprit in result.culprits] == ["Erf"] and result.minimal
    assert any("begins again without one" in note for note in result.notes)
