"""TIDL exits 0 after most failures, and crashes on things that are not the model's doing."""

import os
import subprocess

import numpy as np
import pytest

import bisect_nn
from bisect_nn import InputError, Kind, ToolchainError
from scripts.samples.builder import Builder
from scripts.samples.forum_tidl import centernet
from tests.backends.vendor_kit import chain, small_conv
from tests.standins.tidl import find_python36

OLD = pytest.param("8.6", marks=pytest.mark.real)


def run(sdk, model=None, backend="tidl", **options):
    return bisect_nn.run(model or small_conv(), backend, python=sdk.python, **options)


def fan_out(count, dense=False):
    """Outputs with long names, as a cut across a wide model makes."""
    net = Builder("fan", opset=11, ir_version=7)
    x = net.input("x", [1, 8])
    with net.scope("decoder/a_rather_long_scope_name"):
        for _ in range(count):
            net.output(net.gemm(x, 6 if dense else 4))
    return net.model()


@pytest.mark.parametrize("release", [OLD, "9.2", "11.0", "11.2"])
def test_a_good_model_is_compiled_then_emulated_with_the_right_numbers(install, release):
    sdk = install(release)
    assert not run(sdk, compare=True).failed
    assert [call["offloaded"] for call in sdk.calls("emulate")] == [True]


@pytest.mark.parametrize("release", [OLD, "11.0"])
def test_tvm_runs_the_offloaded_graph_and_dlr_does_not_call_home(install, release):
    sdk = install(release)
    options = {"tensor_bits": 16, "advanced_options:bias_calibration": 1}
    assert not run(sdk, backend="tidl-tvm", options=options, compare=True).failed
    assert [call["offloaded"] for call in sdk.calls("emulate")] == [True]
    assert not sdk.calls("phone_home")
    (call,) = sdk.calls("tvm")
    assert call["tensor_bits"] == 16
    assert call["advanced_options"] == {"calibration_iterations": 5, "bias_calibration": 1}


@pytest.mark.parametrize(
    ("release", "backend", "fault", "stage", "kind", "words"),
    [
        ("9.2", "tidl", "provider_fails", "parse", Kind.NULL_BUILD, "fell back to the CPU"),
        ("9.2", "tidl", "run_fails", "calibrate", Kind.EXCEPTION, "Non-zero status"),
        ("9.2", "tidl", "no_artifacts", "calibrate", Kind.NULL_BUILD, "_tidl_net.bin"),
        ("9.2", "tidl", "silent_compiler", "calibrate", Kind.NULL_BUILD, "perfSimInfo.bin"),
        ("9.2", "tidl", "calibrator_dies", "calibrate", Kind.CHILD_DIED, "SIGSEGV"),
        ("11.0", "tidl", "calibrator_dies", "calibrate", Kind.CHILD_DIED, "SIGSEGV"),
        ("9.2", "tidl", "runtime_error", "run", Kind.NULL_BUILD, "VX_ZONE_ERROR"),
        ("9.2", "tidl", "emulator_crash", "run", Kind.SIGNAL, "SIGSEGV"),
        ("9.2", "tidl-tvm", "import_fails", "compile", Kind.NULL_BUILD, "status -1"),
        ("9.2", "tidl-tvm", "silent_compiler", "compile", Kind.NULL_BUILD, "perfSimInfo.bin"),
        ("11.2", "tidl-tvm", "import_fails", "compile", Kind.NULL_BUILD, "returned False"),
    ],
)
def test_a_hidden_failure_is_found_at_its_stage(install, release, backend, fault, stage, kind, words):
    result = run(install(release, [fault]), backend=backend, stop_after=None if stage == "run" else "compile")
    assert result.failed
    assert (result.signature.stage, result.signature.kind) == (stage, kind)
    assert words in result.summary + result.signature.cause


@pytest.mark.parametrize("release", ["9.2", "11.2"])
def test_a_dead_network_compiler_is_a_failure_whether_or_not_its_status_is_lost(install, release):
    result = run(install(release), centernet())
    assert result.signature.signal == "SIGABRT"
    assert "updateInstanceMem" in result.summary


@pytest.mark.parametrize(("release", "backend"), [("9.2", "tidl"), ("9.2", "tidl-tvm"), ("11.2", "tidl-tvm")])
def test_nothing_offloaded_is_not_a_pass(install, release, backend):
    with pytest.raises(ToolchainError, match="not exercised"):
        run(install(release), chain([1, 4], "Erf"), backend, stop_after="compile")


def test_dynamic_shapes_are_fixed_so_that_nodes_are_offloaded(install):
    model = small_conv()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    result = run(install(), model, input_shapes={"x": [1, 3, 8, 8]}, stop_after="compile")
    assert "Offloaded Nodes - 2," in result.log


def test_32_bits_pass_without_a_network_compiler_and_say_so(install):
    result = run(install(), options={"tensor_bits": 32}, stop_after="compile")
    assert not result.failed
    assert "skips quantization" in result.log


def test_a_crash_in_an_exit_handler_is_not_the_models(install):
    assert not run(install(faults=["exit_crash"]), stop_after="compile").failed


def test_calibration_runs_the_users_samples_as_often_as_asked(install):
    sdk = install()
    samples = [{"x": np.full([1, 3, 8, 8], value, np.float32)} for value in (1, 2)]
    options = {"advanced_options:calibration_frames": 5}
    assert not run(sdk, calibration=samples, options=options, stop_after="compile").failed
    assert [call["sums"] for call in sdk.calls("frame")] == [[192], [384], [192], [384], [192]]


def test_options_reach_both_sessions_alike(install):
    sdk = install()
    run(sdk, options={"advanced_options:quantization_scale_type": 1, "opt_level": "none"})
    sessions = sdk.calls("session")
    assert [call["level"] for call in sessions] == ["ORT_DISABLE_ALL"] * 2
    assert [call["options"]["advanced_options:quantization_scale_type"] for call in sessions] == ["1"] * 2
    assert "opt_level" not in sessions[0]["options"]


@pytest.mark.parametrize(
    "options",
    [
        {"max_num_subgraphs": 17},
        {"advanced_options:calibration_frames": 0},
        {"artifacts_folder": "mine"},
        {"advanced_options:log_file_name": "log"},
        {"advanced_options:partial_init_during_compile": 1},
        {"allow_list:layer_name": "/Conv", "deny_list:layer_type": "Relu"},
    ],
)
def test_an_option_that_would_crash_or_blind_the_run_is_a_usage_error(install, options):
    with pytest.raises(InputError, match=next(iter(options)).rpartition(":")[2]):
        run(install(), options=options)


@pytest.mark.real
@pytest.mark.skipif(not find_python36(), reason="8.6 is known by its Python 3.6")
def test_a_value_that_would_segfault_8_6_is_a_usage_error(install):
    with pytest.raises(InputError, match=r"accuracy_level cannot be 2 in TIDL 8\.6"):
        run(install("8.6"), options={"accuracy_level": 2})


def test_a_denied_name_that_tidl_cannot_match_is_not_ignored(install):
    model = small_conv()
    model.graph.node[0].name = "first conv"
    with pytest.raises(ToolchainError, match="deletes spaces"):
        run(install(), model, options={"deny_list:layer_name": "first conv"})


def test_long_paths_with_spaces_do_not_break_tis_shell_commands(install, tmp_path, monkeypatch):
    folder = tmp_path / ("my tools " + "x" * 200)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    sdk = install("11.0", folder=folder)
    assert not run(sdk).failed
    assert sdk.calls("session")[0]["options"]["artifacts_folder"].startswith("/proc/")


def test_a_crash_from_long_output_names_is_told_from_a_crash_of_the_graph(install):
    sdk = install()
    assert run(sdk, fan_out(3)).signature.stage == "parse with long output names"
    assert run(sdk, fan_out(3, dense=True)).signature.stage == "calibrate"


def test_a_crash_from_too_many_inputs_has_its_own_stage(install):
    net = Builder("wide", opset=11, ir_version=7)
    net.output(net.concat([net.input(f"x{index}", [1, 2]) for index in range(33)]), "y")
    assert run(install(), net.model()).signature.stage == "parse with over 32 inputs"


@pytest.mark.parametrize("release", ["9.2", "11.0"])
def test_a_crash_leaves_no_buffer_behind(install, release):
    probe = ["sh", "-c", "unshare --map-root-user --mount mount -t tmpfs tmpfs /dev/shm"]
    if release == "9.2" and subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this kernel grants no mount namespace")
    sdk = install(release, ["buffers", "dense"])
    assert run(sdk, fan_out(1, dense=True)).failed
    (buffer,) = sdk.calls("buffer")
    assert not os.path.exists(buffer["path"])


def test_the_users_program_replaces_emulation(install):
    sdk = install()
    script = 'ls "$1"/*_tidl_net.bin "$2" "$3" && kill -BUS $$'
    result = run(sdk, run_cmd=f"sh -c '{script}' sh {{artifacts}} {{model}} {{inputs}}")
    assert (result.signature.stage, result.signature.signal) == ("run", "SIGBUS")
    assert not sdk.calls("emulate")
