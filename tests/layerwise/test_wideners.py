"""The wider layers in each vendor's terms."""

import json

import pytest

from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.layerwise.layers import Layers
from bisect_nn.layerwise.roundings import in_8_bits
from bisect_nn.layerwise.wideners import by_options
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds import toolchain_for
from tests.support.candidates import candidate

NET = """g (float[1, 1, 4, 4] x) => (float[1, 1, 2, 2] y)
    <float[1, 1, 1, 1] w0 = {2}, float[1] b0 = {1}, float[1, 1, 1, 1] w1 = {-3}, float[1, 1, 1, 1] w2 = {4}> {
    [first] c = Conv(x, w0, b0)
    [relu] r = Relu(c)
    [pool] p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
    [second] d = Conv(p, w1)
    [third] y = Conv(d, w2)
}"""


@pytest.fixture(scope="module")
def layers():
    with Workspace() as workspace:
        model = candidate(NET, workspace)
        yield Layers(model, in_8_bits(model, model.samples))


def options_for(layers, backend, folder, **options):
    return by_options(layers, toolchain_for(Config(backend=backend, options=options)))(
        {0, 1}, layers.model, folder
    ).options


def test_a_layer_has_what_is_fused_into_it_and_what_moves_its_result(layers):
    assert [layers.labels([at]) for at in range(len(layers))] == [
        ["first", "relu", "pool"],
        ["second"],
        ["third"],
    ]
    assert layers.own_tensors(0) == {"x", "w0", "r", "p"}
    assert layers.with_readers(0) == {0, 1}


def test_onnxruntime_gets_nodes_to_exclude_beside_the_users(layers, tmp_path):
    assert options_for(layers, "ort-qnn-int8", tmp_path, nodes_to_exclude="third") == {
        "nodes_to_exclude": "third,first,relu,pool,second"
    }


def test_tidl_gets_its_two_lists_of_tensors(layers, tmp_path):
    assert options_for(layers, "tidl", tmp_path) == {
        "advanced_options:output_feature_16bit_names_list": "r,p",
        "advanced_options:params_16bit_names_list": "d",
    }


@pytest.mark.parametrize("backend", ["snpe-dsp", "qnn-htp"])
def test_qualcomm_gets_an_overrides_file_with_the_users_entries_in_it(layers, backend, tmp_path):
    own = tmp_path / "own.json"
    own.write_text(
        text := json.dumps({"activation_encodings": {"y": [{"bitwidth": 8}]}}), encoding="utf-8-sig"
    )
    with open(
        options_for(layers, backend, tmp_path, quantization_overrides=str(own))["quantization_overrides"]
    ) as file:
        content = json.load(file)
    widths = {
        section: {name: one[0]["bitwidth"] for name, one in table.items()}
        for section, table in content.items()
    }
    assert widths == {
        "activation_encodings": {"y": 8, "x": 16, "r": 16, "p": 16},
        "param_encodings": {"w0": 16, "w1": 16},
    }
    assert [content["param_encodings"]["w1"][0][end] for end in ("min", "max")] == [-3, 3]
    assert own.read_text(encoding="utf-8-sig") == text


def test_a_backend_with_no_such_option_cannot_widen(layers):
    assert by_options(layers, toolchain_for(Config(backend="mnn-int8"))) is None


def test_a_file_of_encodings_in_lists_is_left_alone_with_a_note(layers, tmp_path):
    (tmp_path / "own.json").write_text('{"version": "1.0.0", "activation_encodings": []}')
    config, notes = (
        Config(backend="qnn-htp", options={"quantization_overrides": str(tmp_path / "own.json")}),
        [],
    )
    assert by_options(layers, toolchain_for(config), notes.append) is None
    assert "AIMET's 1.0 format" in notes[0]
