"""Each rule computes what its op does, by onnxruntime, on seeded values and on those at the edges."""

import numpy as np
import onnx
import onnxruntime
import pytest

from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.repair.patch import Patch
from bisect_nn.repair.rewrites import IN_OTHER_OPS, RULES
from tests.repair.rule_examples import EXAMPLES
from tests.support.candidates import candidate, parsed
from tests.support.reducing import ops

# A careless exponential overflows at 100, and the hard gates bend at 2.5 and 3.
EDGES = [0.0, -0.0, 100, -100, 3, -3, 2.5, -2.5, 1e-20]
SEEDS = range(4)


@pytest.fixture(scope="module")
def workspace():
    with Workspace() as workspace:
        yield workspace


def values(info, seed, odd_values=False):
    random, kind = np.random.RandomState([seed, *info.name.encode()]), info.type.tensor_type
    shape, dtype = (
        [dim.dim_value for dim in kind.shape.dim],
        onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type),
    )
    if dtype.kind != "f":
        low, high = {"i": (-3, 3), "p": (1, 9)}.get(info.name, (0, 2) if dtype.kind == "b" else (-40, 40))
        return random.randint(low, high, shape).astype(dtype)
    array = random.normal(0, 3, shape)
    edges = random.permutation(EDGES + [np.nan, np.inf, -np.inf] * odd_values)[: array.size * (seed % 2)]
    array.flat[random.permutation(array.size)[: len(edges)]] = edges
    return (abs(array) + 0.01 if info.name == "p" else array).astype(dtype)


def built(example, opset):
    inputs, nodes = example.text.split(";", 1)
    model = parsed(f"g ({inputs}) => () {{ {nodes} }}", opset)
    del model.opset_import[1:]
    graph, model.ir_version = model.graph, 9
    for info in [info for info in graph.input if info.name.startswith("w")]:
        graph.initializer.append(onnx.numpy_helper.from_array(values(info, 0), info.name))
        graph.input.remove(info)
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph.value_info
    graph.output.extend(info for info in inferred if info.name.startswith("y"))
    return model


def rewritten(model, rule):
    patch = Patch(model)
    for at in model.index.units:
        rule.apply(patch, at)
    edited = patch.finish()
    assert bool(edited) == bool(patch.touched), f"{rule.name} makes an invalid model"
    return edited and edited.model


def session(model, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    model.save(folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


def fitting(example, opset, workspace):
    proto = built(example, opset)
    model = candidate(proto, workspace, {info.name: values(info, 0) for info in proto.graph.input})
    return model, {rule.name: new for rule in RULES.values() if (new := rewritten(model, rule))}


@pytest.mark.parametrize(("example", "opset"), [(one, n) for one in EXAMPLES for n in one.opsets], ids=str)
def test_every_rule_that_fits_gives_the_same_values(workspace, tmp_path, example, opset):
    model, forms = fitting(example, opset, workspace)
    assert forms
    before = session(model, tmp_path)
    for name, form in forms.items():
        after, atol = session(form, tmp_path), 2e-3 if RULES[name].approximates else 2e-5
        assert (form.proto.graph.input, form.proto.graph.output) == (
            model.proto.graph.input,
            model.proto.graph.output,
        )
        for seed in SEEDS:
            odd_values = example.odd_values and not RULES[name].narrows
            feeds = {info.name: values(info, seed, odd_values) for info in model.proto.graph.input}
            for want, got in zip(before.run(None, feeds), after.run(None, feeds), strict=True):
                assert (want.dtype, want.shape) == (got.dtype, got.shape), name
                scale = max(np.abs(want[np.isfinite(want)].astype(float)).max(initial=0) / 10, 1)
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol * scale, err_msg=name)


def test_every_rule_has_an_example_and_a_name_of_its_own(workspace):
    used = {name for example in EXAMPLES for name in fitting(example, example.opsets[-1], workspace)[1]}
    assert set(RULES) - used == set()
    assert len({rule.name for rule in IN_OTHER_OPS}) == len(IN_OTHER_OPS)


def test_a_function_body_needs_no_rule_of_its_own(workspace):
    model = candidate(parsed("g (float[2,3] x) => (float[2,3] y) { y = Celu<alpha=2.0>(x) }"), workspace)
    assert "Celu" not in ops(rewritten(model, RULES["function_body"]).proto)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("as_reshape", "g (float[n,3,4] x) => (float[n,12] y) { y = Flatten(x) }"),
        ("gather_as_slices", "g (float[3,4] x, int64[1] i) => (float[1,4] y) { y = Gather(x, i) }"),
        ("as_reshape", "g (float[8] x) => (int64[1,n] y) { i = NonZero(x) y = Flatten(i) }"),
    ],
)
def test_a_rule_never_takes_the_samples_shapes_or_values_for_fixed(workspace, rule, text):
    assert rewritten(candidate(text, workspace), RULES[rule]) is None
