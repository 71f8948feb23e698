"""The SNPE flow of each generation, and the ways in which its tools can seem to pass."""

import json

import numpy as np
import onnx
import pytest

from tests.backends.qualcomm.rig import chain, conv_model, model_of, sample_for
from tests.standins.qualcomm.layout import Fault

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("release", "backend", "options", "stages", "runtime"),
    [
        ("1.68", "snpe-gpu", {}, "convert run", "gpu"),
        ("1.68", "snpe-dsp", {"quantize": "no"}, "convert run", "dsp"),
        ("1.68", "snpe-dsp", {"htp_socs": "sm8350"}, "convert quantize run", "dsp"),
        ("1.68", "snpe-aip", {}, "convert quantize run", "aip"),
        ("2.9", "snpe-gpu-fp16", {}, "convert run", "gpu"),
        ("2.9", "snpe-dsp", {"htp_socs": "sm8550"}, "convert quantize prepare run", "dsp"),
        ("2.25", "snpe-aip", {}, "convert quantize run", "aip"),
        ("2.25", "snpe-dsp", {"converter": "qairt-converter"}, "convert quantize run", "dsp"),
    ],
)
def test_every_output_comes_back_in_onnx_layout(rig, release, backend, options, stages, runtime):
    sdk, phone = rig.sdk(release), rig.phone()
    run = rig.drive(backend, conv_model(), phone.device, options=options)
    run.assert_right_outputs()
    assert run.stages == stages.split()
    assert {"event": "version", "text": f"SNPE {release}.0"} in run.events
    [placed] = [event for event in run.events if event["event"] == "offloaded"]
    assert placed["count"] == placed["total"] > 0
    [call] = sdk.calls("snpe-net-run")
    assert (call["runtime"], call["quantized"]) == (runtime, "quantize" in stages)
    assert not phone.runs_left_behind()


@pytest.mark.parametrize(
    ("release", "shape", "flags", "order"),
    [
        ("1.68", (2, 3, 4), [], (0, 1, 2)),
        ("1.68", (2, 3, 4), ["--input_encoding", "x", "time_series"], (1, 0, 2)),
        ("1.68", (1, 3, 3, 3), ["--input_encoding", "x", "other"], (0, 1, 2, 3)),
        ("2.9", (1, 3, 3, 3), ["-l", "x", "NHWC"], (0, 1, 2, 3)),
        ("2.9", (2, 3, 4), [], (0, 2, 1)),
        ("2.9", (1, 3, 3, 3), [], (0, 2, 3, 1)),
        ("2.9", (1, 3, 3, 3), ["--input_layout", "x", "NONTRIVIAL"], (0, 1, 2, 3)),
        ("2.25", (1, 3, 3, 3), ["--preserve_io", "layout"], (0, 1, 2, 3)),
    ],
)
def test_inputs_are_written_in_the_order_of_the_dlc(rig, release, shape, flags, order):
    sdk, model = rig.sdk(release), chain("Flatten", shape=shape)
    rig.drive("snpe-cpu", model, options={"converter_args": flags}).assert_right_outputs()
    [sample] = sdk.calls("snpe-net-run")[0]["samples"]
    assert sample["x"] == sample_for(model)["x"].transpose(order).ravel().tolist()


@pytest.mark.parametrize("shape", [(4, 4, 5), (1, 2, 2, 2, 2)])
def test_no_rule_decides_the_layout_of_rank_3_or_5_in_1_x(rig, shape):
    sdk, model = rig.sdk("1.68"), chain("Flatten", shape=shape)
    run = rig.drive("snpe-cpu", model)
    run.assert_ends("finished")
    assert sdk.calls("snpe-net-run")[0]["samples"] == [{"x": sample_for(model)["x"].ravel().tolist()}]
    assert not (run.folder / "outputs.npz").exists()


@pytest.mark.parametrize("release", ["1.68", "2.9", "2.25"])
def test_each_generations_table_shows_the_layouts_and_the_inputs_that_are_left(rig, release):
    rig.sdk(release)
    # The second output's dimensions are wider than their column.
    nodes = [onnx.helper.make_node("Split", ["x", "parts"], ["a", "b"], axis=1)]
    model = model_of(nodes, {"unread": (2,), "x": (1, 101, 10, 20)}, "ab", {"parts": np.array([1, 100])})
    rig.drive("snpe-cpu", model).assert_right_outputs()


@pytest.mark.parametrize(
    ("faults", "shape"), [([], (1, 3, 3, 3)), ([Fault("Relu", "segfault", "snpe-dlc-info")], (1, 2, 3, 4))]
)
def test_an_output_of_unknown_layout_passes_but_is_not_handed_back(rig, faults, shape):
    rig.sdk("2.9", *faults)
    run = rig.drive("snpe-cpu", chain("Relu", shape=shape))
    run.assert_ends("finished")
    assert not (run.folder / "outputs.npz").exists()


def test_integers_and_scalars_travel_as_float32_and_an_unread_input_is_left_out(rig):
    rig.sdk("2.25")
    model = model_of([("Mul", ["a", "b"], "y")], {"unread": (2,), "a": (5,), "b": ()}, ["y"])
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.elem_type = onnx.TensorProto.INT64
    rig.drive("snpe-cpu", model).assert_right_outputs()


def test_a_model_without_inputs_is_not_exercised(rig):
    rig.sdk("2.9")
    model = model_of([("Relu", ["w"], "y")], {}, ["y"], {"w": np.ones(3, "f4")})
    rig.drive("snpe-cpu", model).assert_ends("undecided", "not exercised", retry=False)


def test_naming_one_output_does_not_prune_the_others(rig):
    sdk = rig.sdk("1.68")
    model = model_of([("Relu", ["x"], "t"), ("Abs", ["t"], "a"), ("Neg", ["x"], "b")], {"x": (4,)}, "ab")
    options = {"converter_args": ["--out_node=a"], "runner_args": ["--set_output_tensors", "t,a"]}
    rig.drive("snpe-cpu", model, options=options).assert_right_outputs()
    assert sdk.calls("snpe-onnx-to-dlc")[0]["argv"][-4:] == ["--out_node", "a", "--out_node", "b"]
    assert "a,b,t" in sdk.calls("snpe-net-run")[0]["argv"]


def test_hostile_names_stay_text(rig):
    sdk = rig.sdk("2.25")
    phone = rig.phone()
    source = "in put:=$(touch pwned)"
    outputs = ["../../escaped", "a,b 'c\"\n`id`", "-rf", "#x", "größe", "n" * 300, "/same", "same"]
    model = model_of([("Relu", [source], name) for name in outputs], {source: (1, 2, 3, 4)}, outputs)
    overrides = rig.folder / "overrides.json"
    overrides.write_text(json.dumps({"activation_encodings": {source: [{"bitwidth": 16}]}}))
    options = {"converter_args": ["--input_dim", source, "1,2,3,4"], "quantization_overrides": str(overrides)}
    run = rig.drive("snpe-dsp", model, phone.device, options=options)
    run.assert_right_outputs()
    assert "--override_params" in sdk.calls("snpe-dlc-quant")[0]["argv"]
    assert onnx.load(run.folder / "model.onnx") == model
    assert not [*rig.folder.rglob("pwned"), *rig.folder.rglob("escaped*")]


def test_usual_names_reach_the_tools_unchanged(rig):
    sdk = rig.sdk("1.68")
    model = conv_model(name="input.1", outputs=("/head/Conv_output_0", "scores:0"))
    rig.drive("snpe-cpu", model).assert_right_outputs()
    assert "/head/Conv_output_0,scores:0" in sdk.calls("snpe-net-run")[0]["argv"]


def test_calibration_samples_reach_the_quantizer_and_compiling_needs_no_device(rig):
    sdk, model = rig.sdk("2.9"), conv_model()
    samples = [sample_for(model, seed) for seed in (5, 6)]
    options = {"quantizer_args": ["--act_bitwidth", "16"]}
    run = rig.drive("snpe-dsp", model, samples=samples, options=options, stop_after="compile")
    run.assert_ends("finished")
    assert run.stages == ["convert", "quantize"]
    [call] = sdk.calls("snpe-dlc-quant")
    assert call["argv"][-2:] == ["--act_bitwidth", "16"]
    assert call["samples"] == [{"x": s["x"].transpose(0, 2, 3, 1).ravel().tolist()} for s in samples]


def test_a_crash_of_the_quantizer_is_not_lost_in_its_wrapper(rig):
    rig.sdk("2.9", Fault("Relu", "segfault", "snpe-dlc-quant"))
    run = rig.drive("snpe-dsp", stop_after="compile")
    run.assert_ends("tool_failed", tool="snpe-dlc-quant", status=-11)
    assert run.stages[-1] == "quantize"


@pytest.mark.parametrize(
    ("tool", "does", "text"),
    [
        ("snpe-onnx-to-dlc", "exit 0", "wrote no model.dlc"),
        ("snpe-dlc-quantize", "exit 0", "wrote no quantized.dlc"),
        ("snpe-net-run", "exit 0", "did not write every output"),
        ("snpe-net-run", "empty outputs", "did not write every output"),
    ],
)
def test_status_0_without_the_product_is_a_null_build(rig, tool, does, text):
    rig.sdk("1.68", Fault("Relu", does, tool))
    rig.drive("snpe-cpu", options={"quantize": "yes"}).assert_ends("null_build", text)


def test_the_last_words_of_a_crash_on_the_host_survive(rig):
    rig.sdk("2.9", Fault("Relu", "last words"))
    run = rig.drive("snpe-cpu")
    run.assert_ends("tool_failed", status=-11)
    assert "about to run the last layer" in run.log


def test_a_null_build_keeps_its_codes_and_the_runtime_log_but_not_the_op_name(rig):
    rig.sdk("2.9")
    run = rig.drive("snpe-gpu-fp16", chain("Softmax", shape=(1, 4097)), rig.phone().device)
    run.assert_ends("null_build")
    assert run.end["message"] == (
        "snpe-net-run built no network: error_code=1002 Layer parameter value is invalid. "
        "No backend could validate Type=Softmax error code=3110"
    )
    assert "GPU ERROR: 10021" in run.log


def test_a_missing_runtime_is_not_blamed_on_the_first_op(rig):
    rig.sdk("2.9")
    run = rig.drive("snpe-aip", device=rig.phone(runtimes=["gpu", "dsp"]).device)
    assert "No backend could validate" in run.log
    run.assert_ends("setup_error", "the device lacks the runtime of snpe-aip")


@pytest.mark.parametrize(
    ("backend", "options", "text"),
    [
        ("snpe-gpu", {"runner_args": ["--enable_cpu_fallback"]}, "falls back to the CPU"),
        ("snpe-gpu", {"runner_args": ["--runtime_order=gpu,cpu"]}, "chooses the one runtime"),
        ("snpe-cpu", {"converter_args": ["--dry_run"]}, "converts nothing"),
        ("snpe-cpu", {"converter_args": ["--preserve_io", "layout", "x"]}, "without tensor names"),
        ("snpe-cpu", {"quantizer_args": ["--act_bitwidth", "16"]}, "no effect"),
        ("snpe-aip", {"quantize": "no"}, "needs a quantized model"),
    ],
)
def test_options_that_would_mislead_are_refused(rig, backend, options, text):
    rig.sdk("2.25")
    rig.drive(backend, options=options, locate_only=True).assert_ends("setup_error", text, usage=True)


def test_the_users_program_replaces_the_runner_on_the_host(rig):
    rig.sdk("2.9")
    line = 'cd "$5" && test -e "$6/libSNPE.so" && snpe-net-run --container "$1" --input_list "$2"'
    rig.script("app", line + ' --output_dir "$3" --set_output_tensors "$4"')
    command = ["app", "{model}", "{input_list}", "{outputs}", "{output_names}", "{workdir}", "{libs}"]
    rig.drive("snpe-cpu", conv_model(), run_cmd=command).assert_right_outputs()


@pytest.mark.parametrize(
    ("script", "event", "text"),
    [
        ("test -s {model} && test -e {libs}/libSNPE.so", "finished", ""),
        ("echo 'Selected runtime not present. Falling back to CPU.'", "setup_error", "lacks the runtime"),
        ("printf 'Error while building SNPE object.'", "null_build", "built no network"),
    ],
)
@pytest.mark.parametrize("on_device", [False, True])
def test_the_users_program_is_not_trusted_by_its_status_alone(rig, on_device, script, event, text):
    rig.sdk("2.9")
    device = rig.phone().device if on_device else ""
    rig.drive("snpe-gpu", device=device, run_cmd=["sh", "-c", script]).assert_ends(event, text)
