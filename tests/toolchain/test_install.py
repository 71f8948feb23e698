"""`--install`, with the real pip."""

import json

import onnx
import pytest

import bisect_nn
from bisect_nn import InputError
from tests.backends.vendor_kit import chain, nnbisect, small_conv


@pytest.mark.real
def test_one_command_installs_tract_and_reduces_and_the_next_reuses_it(tmp_path):
    onnx.save(chain([1, 3, 3], "Relu", "Det", "Abs"), tmp_path / "m.onnx")
    cache = {"NNBISECT_CACHE": str(tmp_path / "cache")}
    unasked = nnbisect("m.onnx", "--backend", "tract", cwd=tmp_path, env=cache)
    assert (unasked.returncode, "--install" in unasked.stderr) == (3, True)
    assert not (tmp_path / "cache").exists()

    first = nnbisect("m.onnx", "--backend", "tract", "--install", "--json", cwd=tmp_path, env=cache)
    assert [culprit["op_type"] for culprit in json.loads(first.stdout)["culprits"]] == ["Det"]
    again = nnbisect("replay", "nnbisect-m/repro.zip", "--install", cwd=tmp_path, env=cache)
    assert again.returncode == 1, again.stderr
    assert ["installing tract" in done.stderr for done in (first, again)] == [True, False]


@pytest.mark.real
def test_an_old_release_gets_the_numpy_of_its_time(tmp_path):
    result = bisect_nn.run(small_conv(), "ort", install="1.17.1", compare=True)
    assert (result.failed, result.version) == (False, "onnxruntime 1.17.1")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"backend": "snpe-cpu", "install": True}, "does not install with pip"),
        ({"cmd": "tool {model}", "install": True}, "cannot be combined"),
        ({"install": "1.0 --index-url=elsewhere"}, "a release such as"),
        ({"install": True, "container": "image"}, "not for a container"),
    ],
)
def test_what_cannot_be_installed_is_bad_usage(given, message):
    with pytest.raises(InputError, match=message):
        bisect_nn.run(small_conv(), **given)


def test_a_model_after_the_flag_is_not_taken_for_a_version(tmp_path):
    done = nnbisect("--backend", "tract", "--install", "m.onnx", cwd=tmp_path)
    assert (done.returncode, "put it before --install" in done.stderr) == (2, True)
