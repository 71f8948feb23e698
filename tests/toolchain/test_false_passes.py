"""A run is a pass only if the toolchain ran, and a failure only if the model is the cause."""

import sys

import onnx
import pytest
from onnx import TensorProto, helper

import bisect_nn
from bisect_nn.errors import NoFailureError, ToolchainError
from tests.regress.rig import Rig
from tests.support.toys import SEGFAULT, quick, small_model, toy


def wrapper(folder, body, shell="sh"):
    (path := folder / "wrap it.sh").write_text(body)
    return f"{shell} '{path}' {{model}}"


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "body",
    [
        'no-such-npuc "$1" | tee log',
        'no-such-npuc "$1"\necho finished',
        '/no/such/npuc "$1" | cat\necho finished',
        'timeout 9 no-such-npuc "$1" | cat',
        'env A=1 no-such-npuc "$1" || true',
        f'{sys.executable} -S -m no_such_npuc "$1" 2>&1 | cat',
    ],
)
def test_a_program_that_is_missing_inside_a_wrapper_is_a_setup_error(tmp_path, shell, body):
    with pytest.raises(ToolchainError, match="npuc"):
        bisect_nn.run(small_model(), cmd=wrapper(tmp_path, body, shell))


def test_a_night_with_a_missing_program_is_not_green(tmp_path):
    rig = Rig(tmp_path, a="Abs")
    rig.write(f'[[toolchains]]\nname = "t"\ncmd = "{wrapper(tmp_path, "no-such-npuc | cat")}"\n')
    assert rig.night().exit_status == 3


def test_a_missing_helper_is_harmless_once_the_toolchain_shows_that_it_runs(tmp_path):
    command = f"{toy(tmp_path, first='no-such-dot', last='echo x >out.bin')} {{model}}"
    assert [culprit.op_type for culprit in quick(small_model(), tmp_path / "out", cmd=command).culprits] == [
        "Tanh"
    ]
    command = wrapper(tmp_path, "no-such-dot\necho x >out.bin")
    assert not bisect_nn.run(small_model(), cmd=command, expect_file="out.bin").failed


@pytest.mark.parametrize(("first", "warns"), [("", True), ("set -o pipefail\n", False)])
def test_does_not_fail_says_that_a_pipe_may_hide_the_status(tmp_path, first, warns):
    (script := tmp_path / "wrap.sh").write_text(f'{first}true "$1" | tee log\n')
    with pytest.raises(NoFailureError) as raised:
        quick(small_model(), tmp_path / "out", cmd=f"bash {script} {{model}}")
    assert ("pipe" in str(raised.value)) == warns


@pytest.mark.parametrize("fault", [SEGFAULT, "echo 'error: no kernel'; exit 1", "kill -ABRT $$"])
def test_a_licence_warning_hides_no_failure(tmp_path, fault):
    script = toy(
        tmp_path, fault, first="echo 'WARNING: license server lic1 is unreachable, using a borrowed one'"
    )
    assert bisect_nn.run(small_model(), cmd=f"{script} {{model}}", device_wait=0.1).failed


@pytest.mark.parametrize(
    "fault",
    [
        "echo 'Licensed number of users already reached.'; echo 'Feature: npuc'; exit 2",
        "echo 'All licenses in use (-22)'; exit 1",
        "echo 'terminate called after throwing: could not check out a licence'; kill -ABRT $$",
    ],
)
def test_a_busy_licence_is_waited_for(tmp_path, fault):
    script = toy(tmp_path, f"[ -e {tmp_path}/asked ] && exit 0\ntouch {tmp_path}/asked\n{fault}")
    assert not bisect_nn.run(small_model(), cmd=f"{script} {{model}}").failed


@pytest.mark.parametrize(
    ("product", "ignored", "kind"),
    [("out.bin", False, "child died"), ("out.bin", True, None), ("no", True, "null")],
)
def test_a_childs_death_can_be_declared_harmless(tmp_path, product, ignored, kind):
    script = toy(tmp_path, f"sh -c '{SEGFAULT}'\necho x >{product}\nexit 0", last="echo x >out.bin")
    options = {"expect_file": "out.bin", "ignore_child_deaths": ignored}
    result = bisect_nn.run(small_model(), cmd=f"{script} {{model}}", **options)
    assert result.summary.startswith(kind or "passes")


def test_run_tries_the_forms_that_a_reduction_does(tmp_path):
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 2])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", *ends)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path := tmp_path / "m.onnx")

    def dynamic(model):
        return any(dim.dim_param for dim in model.graph.input[0].type.tensor_type.shape.dim)

    for shapes in ((), "x:3x2"):
        assert bisect_nn.run(path, dynamic, input_shapes=shapes).failed
        assert quick(path, tmp_path / "out", backend=dynamic, input_shapes=shapes).nodes_after == 1
