"""`--container`, against a stand-in engine."""

import os

import psutil
import pytest

import bisect_nn
from bisect_nn import InputError, Kind, ToolchainError
from scripts.samples.builder import Builder
from tests.backends.vendor_kit import small_conv
from tests.standins import engine as standin
from tests.standins import tidl
from tests.standins.engine import IMAGE


@pytest.fixture
def engine(tmp_path, monkeypatch):
    # A colon and a comma, which --volume and a careless --mount cannot carry.
    (tmp_path / "my: models, old").mkdir()
    monkeypatch.chdir(tmp_path / "my: models, old")
    with standin.lay_out(tmp_path / "engine", {"PATH": "/usr/bin:/bin"}) as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


def run(script, **options):
    return bisect_nn.run(
        small_conv(), cmd=f"sh -c '{script}' sh {{model}}", **{"container": IMAGE, **options}
    )


def test_a_backend_whose_sdk_is_only_in_the_image_runs_there(engine, tmp_path, monkeypatch):
    sdk = tidl.lay_out(tmp_path)
    engine.image_env.update(sdk.env, PATH=f"{sdk.python.parent}:/usr/bin:/bin")
    engine.image_folders.append(str(sdk.tools.parent))
    monkeypatch.delenv("TIDL_TOOLS_PATH", raising=False)
    net = Builder("dense", opset=11, ir_version=7)
    net.output(net.gemm(net.relu(net.input("x", [1, 8])), 6), "y")
    assert not bisect_nn.run(small_conv(), "tidl", container=IMAGE, compare=True).failed
    result = bisect_nn.run(net.model(), "tidl", container=IMAGE)
    assert (result.signature.stage, result.signature.signal) == ("calibrate", "SIGSEGV")
    assert not engine.containers


def test_the_container_gets_the_limits_and_none_of_the_users_environment(engine, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "1")
    monkeypatch.setenv("NNBISECT_CONTAINER_ARGS", "--env 'EXTRA=a b'")
    assert not run('test -s "$1" && test -z "$HOST_ONLY" && test "$EXTRA" = "a b"', memory=2**30).failed
    (started,) = engine.runs
    assert (started.memory, started.memory_swap, started.shm_size) == (2**30, 2**30, "4g")
    assert (started.ulimit, started.init, started.tty) == ("core=0", True, True)
    assert started.user == f"{os.getuid()}:{os.getgid()}"
    assert {mount["source"]: "readonly" in mount for mount in started.mount} == {
        os.getcwd(): True,
        started.workdir: False,
    }


def test_a_rootless_engine_keeps_its_own_user(engine):
    engine.rootless = True
    run("true")
    assert engine.runs[0].user is None


def test_the_container_is_removed_on_timeout(engine):
    result = run("echo pid $$; exec sleep 600", timeout=3)
    assert result.signature.kind is Kind.HANG
    assert not engine.containers
    assert not psutil.pid_exists(int(result.log.split("pid ")[1].split()[0]))


def test_a_kill_at_the_memory_cap_is_out_of_memory(engine):
    assert run("kill -KILL $$").signature.kind is Kind.OUT_OF_MEMORY


def test_trouble_with_the_engine_is_never_the_models_failure(engine, monkeypatch):
    with pytest.raises(ToolchainError, match="docker pull other:2"):
        run("true", container="other:2")
    with pytest.raises(InputError, match="name of an image"):
        run("true", container="--privileged")
    monkeypatch.setenv("NNBISECT_CONTAINER_ARGS", "--no-such-flag")
    with pytest.raises(ToolchainError, match=r"did not start.*--no-such-flag"):
        run("true")
    engine.running = False
    with pytest.raises(ToolchainError, match=r"Start it.*Cannot connect"):
        run("true")
    monkeypatch.setenv("NNBISECT_CONTAINER_ENGINE", "no-such-engine")
    with pytest.raises(ToolchainError, match="needs no-such-engine on PATH"):
        run("true")
