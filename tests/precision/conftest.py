import numpy as np
import pytest

from bisect_nn.failure import Observation
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds.output_checks import comparison_events
from tests.support.candidates import candidate


@pytest.fixture(scope="module")
def workspace():
    with Workspace() as workspace:
        yield workspace


@pytest.fixture
def judge(workspace, tmp_path):
    """What `--compare` makes of a run whose outputs are the reference's, but for those given."""

    def judge(model, inputs, changed, precision="float16", events=(), **options):
        model = candidate(model, workspace, inputs)
        right = {name: value.array() for name, value in model.expected_outputs().items()}
        np.savez(tmp_path / "outputs.npz", **{**right, **(changed(right) if callable(changed) else changed)})
        return Observation(0, "", 0, comparison_events(model, tmp_path, events, Config(**options), precision))

    return judge
