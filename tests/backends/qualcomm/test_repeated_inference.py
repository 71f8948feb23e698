"""With `--repeat`, the SDK's runner is started once, with the sample on each line of its list."""

import pytest

from tests.backends.qualcomm.rig import conv_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("backend", "runner"), [("snpe-cpu", "snpe-net-run"), ("qnn-cpu", "qnn-net-run")])
def test_every_inference_is_made_and_compared_in_one_start(rig, run, backend, runner):
    sdk = rig.sdk("2.25")
    assert not run(backend, conv_model(), compare=True, repeat=3).failed
    assert len(sdk.calls(runner)) == 1
