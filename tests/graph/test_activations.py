"""The reference holds few activations at a time, and gives the same values whichever it has dropped."""

import random

import numpy as np
import onnx
import pytest

from bisect_nn.errors import InputError
from bisect_nn.graph.reference import store, tensors
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from scripts.samples.builder import Builder
from scripts.scale import measure
from tests.support.networks import random_network
from tests.support.toys import quick


def chain(shape, length):
    net = Builder("chain")
    x = net.input("x", shape)
    for at in range(length):
        x = net.node({length // 2: "Softplus", length - 2: "Tanh"}.get(at, ("Neg", "Abs")[at % 2]), x)
    net.output(x)
    return net.model()


def candidate_of(model, workspace):
    return next(open_model(model, workspace, InputSpec()).candidates(False))[1]


@pytest.mark.parametrize("seed", range(6))
def test_values_do_not_depend_on_what_was_dropped(monkeypatch, seed):
    with Workspace() as workspace:
        roomy = candidate_of(random_network(seed), workspace)
        names = [name for at in roomy.index.units for name in roomy.index.writes[at]]
        expected = roomy.reference.values(names)
        for name, value in (("_STRETCH_BYTES", 512), ("_STRETCH_NODES", 5), ("_FEW_NODES", 0)):
            monkeypatch.setattr(tensors, name, value)
        monkeypatch.setattr(store, "ROOM", 0)
        tight = candidate_of(random_network(seed), workspace).reference
        assert [tight.shape(name) for name in names] == [expected[name].shape for name in names]
        for name in random.Random(seed).sample(names, len(names)):
            np.testing.assert_array_equal(tight.values([name])[name].array(), expected[name].array())


def test_scratch_holds_only_what_there_is_room_for(monkeypatch):
    monkeypatch.setattr(store, "ROOM", 0)
    with Workspace() as workspace:
        model = candidate_of(chain([512, 512], 40), workspace)
        for at in model.index.units:
            (value,) = model.reference.values(model.index.writes[at]).values()
            assert (
                sum(path.stat().st_size for path in value.data.file.path.parent.iterdir()) < 6 * value.nbytes
            )


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_activations():
    toolchain = "sh -c 'if grep -qa Softplus $0 && grep -qa Tanh $0; then kill -SEGV $$; fi' {model}"
    flags = "--no-backtrace", "--no-explain", "--no-workaround"
    seen = measure(lambda path: onnx.save(chain([40, 512, 512], 60), path), *flags, toolchain=toolchain)
    all_activations = 60 * 40 << 20
    assert seen.nodes_after == 2
    assert seen.total_memory < all_activations / 3 and seen.scratch < all_activations / 3


def test_a_tensor_past_the_limit_is_refused_by_name(tmp_path):
    net = Builder("huge")
    huge = net.node("Expand", net.input("x", [1, 1]), net.ints([1 << 20, 1 << 20]))
    net.output(net.node("ReduceSum", net.node("Tanh", huge)))
    with pytest.raises(InputError, match=f"{huge}.* 1048576x1048576.* limit of 4 GiB"):
        quick(net.model(), tmp_path, backend=lambda model: any(n.op_type == "Tanh" for n in model.graph.node))
