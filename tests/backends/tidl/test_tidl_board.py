"""`--backend tidl --device ssh:HOST`: compile on the host, and run on a board behind a real sshd."""

import contextlib

import pytest

from bisect_nn import InputError, Kind, ToolchainError
from tests.backends.tidl.kit import (
    baited,
    program_that_names_its_outputs,
    run,
    two_outputs,
    with_a_name_for_the_shell,
)
from tests.backends.vendor_kit import nnbisect, op_types, reduce
from tests.standins.board import start_board
from tests.standins.tidl import BAIT, lay_out_board

pytestmark = pytest.mark.slow

ON_BOARD = {"devices": ["ssh:board"]}


@pytest.fixture
def attach(tmp_path, monkeypatch):
    """Start a board with the image of this release."""
    with contextlib.ExitStack() as stack:

        def attach(release, faults=()):
            image = lay_out_board(tmp_path, release, faults)
            board = stack.enter_context(start_board(tmp_path / "board", **image.env))
            for name, value in {**board.env, "NNBISECT_CACHE": str(tmp_path / "cache")}.items():
                monkeypatch.setenv(name, value)
            return board, image

        yield attach


def test_the_host_compiles_and_the_board_computes(install, attach):
    sdk, (board, image) = install("10.1"), attach("10.1")
    assert not run(sdk, two_outputs(), compare=True, **ON_BOARD).failed
    assert not sdk.calls("infer") and not image.calls("frame")
    [inference] = image.calls("infer")
    assert inference["offloaded"] and inference["folder"].startswith(str(board.folder))
    assert not board.runs_left_behind()


def test_a_crash_on_the_board_reduces_to_its_node(install, attach, tmp_path):
    sdk, (board, _) = install("10.1"), attach("10.1", ["runtime_crash"])
    result = reduce(baited("Relu"), "tidl", tmp_path, python=sdk.python, **ON_BOARD)
    assert op_types(result) == [BAIT]
    assert (result.signature.stage, result.signature.signal) == ("run", "SIGSEGV")
    assert not board.runs_left_behind()


def test_an_error_that_the_board_only_logs_is_a_failure(install, attach):
    sdk, _ = install("10.1"), attach("10.1", ["runtime_error"])
    result = run(sdk, baited(), **ON_BOARD)
    assert (result.signature.stage, result.signature.kind) == ("run", Kind.NULL_BUILD)
    assert "Algorithm process failed" in result.summary


def test_a_board_of_another_sdk_is_refused_before_any_compile(install, attach, tmp_path):
    sdk, _ = install("11.0"), attach("10.1")
    words = ["--backend", "tidl", "--python", sdk.python, "--device", "ssh:board"]
    done = nnbisect("doctor", *words, cwd=tmp_path)
    assert done.returncode == 3
    assert "the board has SDK 10.1" in done.stderr and "the tools are 11.0" in done.stderr
    with pytest.raises(ToolchainError, match=r"Use tools 10\.1, or flash SDK 11\.0"):
        run(sdk, **ON_BOARD)
    assert not sdk.calls("session")


def test_a_board_that_names_no_sdk_is_known_by_its_wheel(install, attach):
    sdk, (_, image) = install("11.0"), attach("9.2")
    (image.tools / "init_script.sh").unlink()
    with pytest.raises(ToolchainError, match=r"board has onnxruntime-tidl 1\.14.*host has 1\.15"):
        run(sdk, **ON_BOARD)


def test_a_mismatch_that_only_tidl_sees_is_a_setup_error_too(install, attach):
    sdk, _ = install("11.0"), attach("10.1")
    with pytest.raises(ToolchainError, match="tools and the runtime are of different releases"):
        run(sdk, options={"board_release": "11.0"}, **ON_BOARD)


def test_the_users_program_runs_on_the_board(install, attach):
    sdk, (_, image) = install("10.1"), attach("10.1")
    script = 'test -n "$STANDIN_DEVICE" && ls "$1"/*_tidl_net.bin "$2" "$3" && echo "on the board"'
    result = run(sdk, run_cmd=f"sh -c '{script}' sh {{artifacts}} {{model}} {{inputs}}", **ON_BOARD)
    assert not result.failed and "\non the board" in result.log
    assert not image.calls("infer")


@pytest.mark.parametrize("place", [{}, ON_BOARD], ids=["host", "board"])
def test_a_renamed_output_of_the_users_program_is_compared(install, attach, tmp_path, place):
    sdk, _ = install("9.2"), attach("9.2")
    program = program_that_names_its_outputs(tmp_path)
    result = run(sdk, with_a_name_for_the_shell(), run_cmd=program, compare=True, **place)
    assert not result.failed, result.summary


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"devices": ["adb"]}, "ssh:HOST"),
        ({"options": {"tensor_bits": 32}, **ON_BOARD}, "only in host emulation"),
        ({"options": {"board_release": "new"}, **ON_BOARD}, "such as 10.1"),
    ],
)
def test_what_no_board_can_do_is_a_usage_error(install, attach, setup, words):
    attach("10.1")
    with pytest.raises(InputError, match=words):
        run(install("10.1"), **setup)


def test_the_board_repeats_the_inference_in_one_session(install, attach):
    sdk, (_, image) = install("10.1"), attach("10.1")
    assert not run(sdk, two_outputs(), compare=True, repeat=3, **ON_BOARD).failed
    assert [len(image.calls("infer")), len({call["folder"] for call in image.calls("infer")})] == [3, 1]
