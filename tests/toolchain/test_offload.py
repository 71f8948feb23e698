"""CPU fallback on a user's own backend: what a run reports, and what --require-offload reduces it to."""

import json
import sys

import onnx
import pytest

import bisect_nn
from bisect_nn import CpuNode, InputError, Kind, NoFailureError, Offload, ToolchainError
from bisect_nn.failure import Observation, Rule, RuleKind
from bisect_nn.failure.events import Offloaded, ReportedNode
from bisect_nn.failure.offload import IN_A_BODY
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.regress.run import RegressOptions, run_regression
from bisect_nn.sandbox.log import BoundedLog
from bisect_nn.toolchain.kinds.placement import with_placement
from tests.backends.vendor_kit import nnbisect, op_types, reduce
from tests.regress.rig import QUICK
from tests.support.toys import run_script

MANIFEST = """
static_shapes = true
passthrough = true
vendor_options = ["advanced:num_cores", "fast_math"]
[names.npu]
[options.tensor_bits]
"""
DRIVER = """
import os, onnx
from driverkit import CpuNode, main

def refusal(node, dims):
    if not all(dims.get(node.input[0], [0])):
        return "shape unknown"
    if node.op_type in os.environ.get("NPU_LACKS", "Sin Cos").split():
        return "no kernel for " + node.name
    if node.op_type == "Softmax" and dims[node.input[0]][-1] > 100:
        return "axis of {} is too long".format(dims[node.input[0]][-1])

def run(job, _):
    job.stage("compile")
    print("a long log\\n" * 50)
    graph = onnx.shape_inference.infer_shapes(onnx.load(job.model)).graph
    dims = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in [*graph.input, *graph.value_info]}
    if os.environ.get("NPU_STRICT") and not all(dims[graph.input[0].name]):
        raise ValueError("dynamic input")
    cpu = [CpuNode(n.name + "_fused", n.op_type, refusal(n, dims)) for n in graph.node if refusal(n, dims)]
    job.offloaded(len(graph.node) - len(cpu), len(graph.node), len(cpu) + 1, cpu)
    if any(node.op_type == "Erf" for node in graph.node):
        raise RuntimeError("cannot lower Erf")

main(lambda job: job.version("npu 1"), run)
"""


@pytest.fixture
def npu(tmp_path):
    (tmp_path / "npu").mkdir()
    (tmp_path / "npu/backend.toml").write_text(MANIFEST)
    (tmp_path / "npu/driver.py").write_text(DRIVER)
    return tmp_path / "npu"


def chain(ops, shape="1, 8"):
    ops = ops.split()
    nodes = " ".join(f'["layer{at}"] t{at + 1} = {op}(t{at})' for at, op in enumerate(ops))
    ends = f"(float[{shape}] t0) => (float[{shape}] t{len(ops)})"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {ends} {{ {nodes} }}')


@pytest.mark.slow
def test_one_run_names_each_node_on_the_cpu_in_a_few_lines(npu, tmp_path):
    onnx.save(chain("Abs Sin Neg Sin"), tmp_path / "m.onnx")
    done = nnbisect("run", "m.onnx", "--backend", npu, cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[1:]) == (
        0,
        [
            "Verdict    passes",
            "Offload    2 of 4 nodes offloaded, in 3 partitions",
            "On the CPU Sin 'layer1', Sin 'layer3': no kernel for layer1",
        ],
    )
    assert "a long log" in nnbisect("run", "m.onnx", "--backend", npu, "-v", cwd=tmp_path).stdout
    cpu = [
        {"name": name, "op_type": "Sin", "reason": f"no kernel for {name}"} for name in ("layer1", "layer3")
    ]
    printed = json.loads(nnbisect("run", "m.onnx", "--backend", npu, "--json", cwd=tmp_path).stdout)
    assert printed["offload"] == {"nodes": 2, "total": 4, "partitions": 3, "cpu": cpu}
    assert not (tmp_path / "nnbisect-m").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "failed"), [("all", True), ("100%", True), ("90.1%", True), ("90%", False)]
)
def test_the_share_that_is_asked_for_decides(npu, share, failed):
    result = bisect_nn.run(chain("Sin" + " Abs" * 9), npu, require_offload=share)
    assert (result.failed, result.signature and result.signature.kind) == (
        failed,
        Kind.FALLBACK if failed else None,
    )


@pytest.mark.parametrize("share", ["90", "0%", "101%", "most", "", 0.9])
def test_a_share_that_is_none_is_refused(share):
    with pytest.raises(InputError, match="takes 'all' or a share"):
        bisect_nn.run(chain("Abs"), require_offload=share)


def test_a_toolchain_that_cannot_know_never_meets_the_requirement():
    with pytest.raises(InputError, match="needs a backend"):
        bisect_nn.run(chain("Abs"), cmd="true {model}", require_offload="all")
    with pytest.raises(ToolchainError, match="says where the nodes run"):
        bisect_nn.run(chain("Abs"), require_offload="all")


@pytest.mark.slow
def test_nothing_offloaded_is_a_failure_only_when_offload_is_required(npu):
    with pytest.raises(ToolchainError, match=r"not exercised.*no kernel for layer0.*--require-offload"):
        bisect_nn.run(chain("Sin"), npu)
    result = bisect_nn.run(chain("Sin"), npu, require_offload="1%")
    assert (result.failed, result.offload) == (
        True,
        Offload(0, 1, 0, [CpuNode("layer0", "Sin", "no kernel for layer0")]),
    )


@pytest.mark.slow
def test_no_node_is_blamed_where_not_even_a_trivial_model_is_offloaded(npu, tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LACKS", "Abs Conv Relu")
    with pytest.raises(ToolchainError, match="no node is to blame"):
        reduce(chain("Abs Abs"), npu, tmp_path, require_offload="all")


@pytest.mark.slow
def test_a_fallback_reduces_to_its_node_and_size_and_the_bundle_shows_it(npu, tmp_path, monkeypatch):
    model = chain("Abs Neg " * 10 + "Softmax" + " Abs" * 10, "1, 300")
    with pytest.raises(NoFailureError, match=r"30 of 31 nodes offloaded.*--require-offload all"):
        reduce(model, npu, tmp_path)
    result = reduce(model, npu, tmp_path, require_offload="99%", explain=True)
    assert [culprit.name for culprit in result.culprits] == ["layer20"]
    assert (result.reason, result.explanation.confirmed) == ("axis of 101 is too long", True)
    assert [limit.passes_at for limit in result.explanation.limits] == ["1x100"]
    assert bisect_nn.replay(result.archive, npu).same_as_bundle


@pytest.mark.slow
def test_the_bundles_script_fails_until_the_node_is_offloaded(npu, tmp_path):
    result = reduce(chain("Abs Sin Neg"), npu, tmp_path, require_offload="all")
    assert result.runs <= 8
    done = run_script(result.archive, tmp_path, NNBISECT_PYTHON=sys.executable)
    assert (done.returncode, "0 of 1 nodes are offloaded" in done.stdout + done.stderr) == (1, True)
    assert run_script(result.archive, tmp_path, NNBISECT_PYTHON=sys.executable, NPU_LACKS="").returncode == 0
    assert not any(b"layer1" in path.read_bytes() for path in result.bundle.rglob("*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "also"), [("Abs", []), ("Erf", [["Erf"]])], ids=["alone", "behind an error"]
)
def test_all_gives_one_bundle_for_each_reason(npu, tmp_path, first, also):
    model = chain(f"{first} Cos Sin Neg Sin Softmax Sin", "1, 101")
    result = reduce(model, npu, tmp_path, require_offload="all", all=True)
    assert [op_types(one) for one in (result, *result.further)] == [*also, ["Sin"], ["Cos"], ["Softmax"]]
    assert result.other_failures == []


def night_with(model, folder, reduces=False):
    suite = folder / "suite.toml"
    suite.write_text(f"{QUICK}[[models]]\npath = 'm.onnx'\n[[toolchains]]\nname = 'npu'\nbackend = 'npu'")
    onnx.save(model, folder / "m.onnx")
    return run_regression(suite, folder / "out", RegressOptions(reduce=reduces))


@pytest.mark.slow
def test_a_night_reduces_a_drop_though_the_model_also_has_a_known_error(npu, tmp_path):
    night_with(chain("Abs Erf Neg"), tmp_path)
    night = night_with(chain("Abs Erf Sin"), tmp_path, reduces=True)
    assert night.cells[0].state.value == "changed failure"
    assert [cause.op_types for cause in night.causes] == [["Sin"]]


@pytest.mark.slow
@pytest.mark.parametrize("strict", ["", "1"], ids=["left on the CPU", "refused"])
def test_an_export_that_gains_a_dynamic_axis_is_red(npu, tmp_path, monkeypatch, strict):
    monkeypatch.setenv("NPU_STRICT", strict)
    night_with(chain("Abs Neg"), tmp_path)
    [cell] = night_with(chain("Abs Neg", "n, 8"), tmp_path).cells
    assert (cell.red, cell.measures.offloaded, cell.as_given.nodes) == (True, 2, 0)


@pytest.mark.slow
def test_a_pinned_model_is_named_and_handed_over(npu, tmp_path):
    onnx.save(chain("Abs Neg", "n, 8"), tmp_path / "m.onnx")
    words = ["run", "m.onnx", "--backend", npu, "--input-shape", "2x8"]
    done = nnbisect(*words, cwd=tmp_path)
    assert (done.returncode, "passes with its shapes pinned" in done.stdout) == (0, True)
    assert "the file as given, with its dynamic shapes, is not offloaded (0 of 2 nodes" in done.stdout
    pinned = bisect_nn.run(tmp_path / "nnbisect-m/pinned/model.onnx", npu, require_offload="all")
    assert (pinned.failed, pinned.pinned) == (False, None)
    assert nnbisect(*words, "--require-offload", "all", cwd=tmp_path).returncode == 1

    crowded = nnbisect(*words, "-o", ".", cwd=tmp_path)
    assert (crowded.returncode, "pinned model is not written" in crowded.stderr) == (0, True)


@pytest.mark.slow
def test_a_dynamic_shape_is_one_reason_whatever_the_ops(npu, tmp_path):
    options = {"input_shapes": "2x8", "require_offload": "all", "all": True, "workaround": True}
    result = reduce(chain("Abs Neg Exp", "n, 8"), npu, tmp_path, **options)
    assert (result.reason, result.nodes_after, result.further) == ("shape unknown", 1, [])
    assert result.pinned.result.passes and result.pinned.model.is_file()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("tensor_bit", "tensor_bits"),
        ("FAST_MATH", "fast_math"),
        ("num_cores", "advanced:num_cores"),
        ("fast_math", None),
        ("quite_another", None),
    ],
)
def test_an_option_near_a_known_name_gets_a_warning(npu, key, meant):
    notes = bisect_nn.run(chain("Abs"), npu, options={key: "1"}).notes
    assert [note.rpartition("Did you mean ")[2] for note in notes] == ([f"{meant!r}?"] if meant else [])


ROWS = [
    Rule(RuleKind.OFFLOADED, r"^row NPU"),
    Rule(RuleKind.ON_CPU, r"^row CPU (?P<op>\w+) (?P<name>\S+)"),
    Rule(RuleKind.REFUSAL, r"^(?P<op>\w+) falls back: (?P<reason>.*)"),
    Rule(RuleKind.REFUSAL, r"^why: (?P<reason>.*)[\s\S]*?^refused (?P<name>\S+)"),
]


def offload_of(model, log="", events=()):
    with Workspace() as workspace:
        bare = open_model(model, workspace, InputSpec()).bare
        return with_placement(Observation(0, log, 0, events), bare, ROWS).offload


def test_log_rules_place_the_nodes_and_give_their_reasons():
    log = "Cos falls back: too wide\nwhy: too deep\nmore\nrefused layer1\n"
    log += "row NPU\nrow NPU\nrow CPU Sin layer1\nrow NPU\nrow CPU Cos t4-mm\nrow CPU Cast made_up\n"
    cpu = [
        CpuNode("layer1", "Sin", "too deep"),
        CpuNode("layer3", "Cos", "too wide"),
        CpuNode("made_up", "Cast"),
    ]
    assert offload_of(chain("Abs Sin Neg Cos"), log) == Offload(3, 6, 2, cpu)


def test_a_log_that_lost_rows_gives_no_count_and_no_reason_across_the_cut():
    log = BoundedLog([rule.pattern for rule in ROWS])
    for part in ("why: too deep\n", "row NPU\n" * 200_000, "refused layer1\nrow CPU Sin layer1\n"):
        log.write(part.encode())
    assert offload_of(chain("Abs Sin"), log.text()) is None
    assert offload_of(chain("Abs Sin"), log.text(), [Offloaded(1, 2)]).cpu == [CpuNode("layer1", "Sin")]


def test_nodes_without_names_and_in_bodies_are_found():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 13]> g (float[2] x, bool c) => (float[2] y) {
            k = Constant<value = float {1}>()  a = Sin(x)  b = Sin(a)
            y = If<then_branch = t () => (float[2] p) { p = Add(b, k) },
                   else_branch = e () => (float[2] q) { q = Neg(b) }>(c) }"""
    )
    reported = ReportedNode("Sin1", "Sin", "no", 1), ReportedNode("", "If"), ReportedNode("", "Add")
    assert offload_of(model, events=[Offloaded(1, 4, 1, reported)]).cpu == [
        CpuNode("b", "Sin", "no"),
        CpuNode("y", "If"),
        CpuNode("p", "Add", IN_A_BODY),
    ]
