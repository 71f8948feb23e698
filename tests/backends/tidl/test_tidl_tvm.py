"""TI's TVM reports trouble by a status, or only in print, and then builds the model for the CPU."""

import pytest

from bisect_nn import Kind, ToolchainError
from tests.backends.tidl.kit import OLD, baited, run
from tests.backends.vendor_kit import chain

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("release", [OLD, "11.0"])
def test_the_offloaded_graph_runs_and_dlr_does_not_call_home(install, release):
    sdk = install(release)
    options = {"tensor_bits": 16, "advanced_options:bias_calibration": 1}
    assert not run(sdk, backend="tidl-tvm", options=options, compare=True).failed
    assert [call["offloaded"] for call in sdk.calls("infer")] == [True]
    assert not sdk.calls("phone_home")
    (call,) = sdk.calls("tvm")
    assert call["tensor_bits"] == 16
    assert call["advanced_options"] == {"calibration_iterations": 5, "bias_calibration": 1}


@pytest.mark.parametrize(
    ("release", "fault", "words"),
    [
        ("9.2", "import_fails", "status -1"),
        ("9.2", "init_fails", "TIDL initialization failed"),
        ("9.2", "silent_compiler", "perfSimInfo.bin"),
        ("11.2", "import_fails", "TIDL import of Relay IR graph failed"),
        ("11.2", "init_fails", "TIDL initialization failed"),
    ],
)
def test_a_failed_import_is_a_null_build(install, release, fault, words):
    result = run(install(release, [fault]), baited(), "tidl-tvm", stop_after="compile")
    assert (result.signature.stage, result.signature.kind) == ("compile", Kind.NULL_BUILD)
    assert words in result.summary + result.signature.cause


@pytest.mark.parametrize(
    ("release", "op"), [("9.2", "Erf"), ("11.2", "Erf"), pytest.param("8.6", "Relu", marks=pytest.mark.real)]
)
def test_nothing_offloaded_is_neither_a_pass_nor_a_failure(install, release, op):
    with pytest.raises(ToolchainError, match="not exercised"):
        run(install(release), chain([1, 4], op), "tidl-tvm", stop_after="compile")


def test_numbers_reach_tvm_as_numbers(install):
    sdk = install("11.0")
    options = {"advanced_options:mixed_precision_factor": "1.2", "advanced_options:pre_batchnorm_fold": "-1"}
    assert not run(sdk, backend="tidl-tvm", options=options, stop_after="compile").failed
    advanced = sdk.calls("tvm")[0]["advanced_options"]
    assert (advanced["mixed_precision_factor"], advanced["pre_batchnorm_fold"]) == (1.2, -1)


def test_the_newest_flow_needs_no_c7000_compiler_and_gets_the_subgraph_limit(install, monkeypatch):
    sdk = install("11.2")
    monkeypatch.delenv("CGT7X_ROOT", raising=False)
    monkeypatch.setenv("REUSE_TIDL_ARTIFACTS", "1")
    result = run(sdk, baited("Erf"), "tidl-tvm", options={"max_num_subgraphs": 1}, compare=True)
    assert not result.failed
    assert "import of 1 Relay IR subgraphs" in result.log


@pytest.mark.parametrize(("backend", "release"), [("tidl", "9.2"), ("tidl-tvm", "9.2"), ("tidl-tvm", "11.2")])
def test_one_compile_serves_every_repeat(install, backend, release):
    sdk = install(release)
    assert not run(sdk, backend=backend, compare=True, repeat=3).failed
    assert len(sdk.calls("infer")) == 3 and len(sdk.calls("tvm") or sdk.calls("frame")) == 1
