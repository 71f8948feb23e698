"""The cause of a failure is found under any wrapping, and nothing else decides which failure it is."""

import itertools
from dataclasses import asdict

import pytest

from bisect_nn import Kind, Signature
from bisect_nn.failure import Classifier, Observation
from bisect_nn.failure.frames import without_templates
from bisect_nn.failure.statements import Vocabulary
from tests.failure.wrappings import CAUSES, NAMES, OPS, STYLES, Writer

CLASSIFIER = Classifier(names=frozenset(NAMES), words=Vocabulary(frozenset(["batch"]), frozenset(OPS)))


def read(log, status=1, classifier=CLASSIFIER):
    return classifier.classify(Observation(status, log, 1.0))


def same(one, other, status=1):
    mine, theirs = (read(log, status).signature for log in (one, other))
    assert mine.matches(theirs) == theirs.matches(mine)
    return mine.matches(theirs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("style", STYLES)
def test_no_wrapping_merges_two_causes_or_splits_one(style, seed):
    writer = Writer(f"{style} {seed}")
    classifier = CLASSIFIER.ignoring(Observation(0, writer.passing(), 1.0))
    runs = []
    for cause in CAUSES * 3:
        status, log = writer.failing(style, cause)
        runs.append((cause, log, read(log, status, classifier).signature))
    for (cause, log, one), (other_cause, other_log, other) in itertools.combinations(runs, 2):
        assert one.matches(other) == (cause == other_cause), f"\n{log}\n{other_log}\n{one}\n{other}"


@pytest.mark.parametrize("style", STYLES)
def test_the_headline_is_the_innermost_cause(style):
    writer = Writer(style)
    classifier = CLASSIFIER.ignoring(Observation(0, writer.passing(), 1.0))
    for _ in range(10):
        status, log = writer.failing(style, "the table overflows its bank")
        outcome = read(log, status, classifier)
        assert "the table overflows its bank" in outcome.reason and outcome.reason in outcome.summary, log
        assert "WARNING" not in outcome.evidence and "quantization" not in outcome.evidence


def raised(text, function="lower"):
    return f'Traceback (most recent call last):\n  File "t.py", line 1, in {function}\n{text}\n'


HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Error in Pad, with inputs: [R.mean(lv440, axis=[2, 3]), lv2]", "Error in Pad, with inputs: [lv]"),
        ('error: In Node, ("input:0": tensor(float),) -> ()', 'error: In Node, ("input:0",) -> ()'),
        (
            "error: these ops are not supported: Gather, Softmax",
            "error: these ops are not supported: Softmax",
        ),
        ("error: bad pad\n2 errors generated", "error: bad pad\n1 error generated"),
        ("error: 1.2 MiB are missing after 1m 3s", "error: 640 KiB are missing after 2s"),
        ("model.c:412:10: error: no such member", "model.c:4:10: error: no such member"),
        ("错误: 节点head.bias不支持", "错误: 节点blocks.3.attn不支持"),
        ("Error: 12 layers were scheduled", "Error: 2 layers were scheduled"),
        ("error: node _stem_conv_Conv is odd", "error: node head_bias is odd"),
        ("error: the size batch is unknown", "error: the size dim_0 is unknown"),
        ("error: no plan for the table in the else_branch of If", "error: no plan for the table"),
        ("build  12%|#    | 3/20 [00:00<00:01, 5.5it/s]ERROR: no plan", "ERROR: no plan"),
        (
            raised("KeyError: 'scale'") + HANDLING + raised("Failure: build failed"),
            raised("KeyError: 'scale'"),
        ),
        (
            "error: no plan\n  %1 = add %0, %0 with care\n       ^",
            "error: no plan\n  %9 = mul by hand\n    ^~~",
        ),
    ],
)
def test_what_follows_the_model_does_not_split_a_failure(one, other):
    assert same(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("error: Tanh is supported only here", "error: Tanh is not supported only here"),
        ("error: cannot fuse Conv", "error: cannot fuse Conv with Relu"),
        ("error: bad node (rank 5)", "error: bad node (axis 5)"),
        ("error: needs a > b", "error: needs a >= b"),
        ("error: EZ1001 in the kernel", "error: EZ9999 in the kernel"),
        ("error: the call gave ret=-3", "error: the call gave ret=-7"),
        ("error: the value info is missing", "error: the value info is stale"),
        ('{"level":"error","reason":"overflow","node":3}', '{"level":"error","reason":"cycle","node":3}'),
        ("Unsupported attribute:\n  axis", "Invalid attribute:\n  axis"),
        ("查找表溢出\n编译失败", "权重为空\n编译失败"),
        ("the table overflows", ""),
        ("error: no kernel for Mul(float16, float16)", "error: no kernel for Mul(int64, int64)"),
        (
            "error: it must be a float, but got 'tensor<1x3xf64>'",
            "error: it must be a float, but got 'tensor<1x3xi1>'",
        ),
        ("Check failed: (pad[0] == pad[2])", "Check failed: (stride[0] == stride[1])"),
        ("Error[2]: the builder gave up", "Error[10]: the builder gave up"),
        (
            "[error] mapping the layers took long\nthe kernel is wide",
            "[error] mapping the layers took long\nno pads",
        ),
        ("[INFO] ERROR: the table overflows\n[INFO] bye", "[INFO] ERROR: the kernel is wide\n[INFO] bye"),
        (
            "RangeError: bad offset\n    at run (/a.js:1:3)\nNode.js v20",
            "TypeError: no shape\n    at run (/a.js:1:3)\nNode.js v20",
        ),
        (
            raised("Bad: the sort rejected it.\n\nReason: a cycle"),
            raised("Bad: the sort rejected it.\n\nReason: a gap"),
        ),
        (
            raised("KeyError: 'a'") + HANDLING + raised("ValueError: bad dtype"),
            raised("KeyError: 'a'") + HANDLING + raised("AssertionError"),
        ),
        (
            "Error: cannot lower Conv\n\nCaused by:\n    not supported",
            "Error: cannot lower Mul\n\nCaused by:\n    not supported",
        ),
        (
            "error: failed to add Conv: the rank must be four",
            "error: failed to add Mul: the rank must be four",
        ),
        (
            "thread 'main' panicked at a.rs:2:7:\nunwrap of a None value",
            "thread 'main' panicked at b.rs:9:7:\nunwrap of a None value",
        ),
        (
            raised("Bad: in 'handleNode'\n> parse error: step >= 1"),
            raised("Bad: in 'handleNode'\n> parse error: no blob"),
        ),
        ("error: no plan\n" + raised("RuntimeError: failed"), raised("RuntimeError: failed")),
        (
            raised("KeyError: 'cached'") + HANDLING + raised("ValueError: the table overflows its bank"),
            raised("KeyError: 'cached'") + HANDLING + raised("ValueError: a kernel is too wide here"),
        ),
        (
            "thread 'main' panicked at r.rs:2:7:\ncalled unwrap on an Err value: \"the table overflows\"",
            "thread 'main' panicked at r.rs:2:7:\ncalled unwrap on an Err value: \"the kernel is wide\"",
        ),
    ],
)
def test_what_the_toolchain_means_tells_failures_apart(one, other):
    assert not same(one, other)


def test_of_several_reports_in_one_exception_the_first_is_the_cause_and_the_others_may_go():
    first = "Bad: Exception from core.cpp:132:\n-- Conv with a message:\nthe rank of its data must be known"
    both = raised(f"{first}\n\n-- LSTM with a message:\nCheck failed at rnn.hpp:172:\nthe batch sizes differ")
    assert read(both).reason == "the rank of its data must be known"
    assert same(both, raised(first))


def test_an_abort_is_known_by_its_last_words_in_any_language_and_by_its_managed_frame():
    assert not same("内部错误 查找表溢出", "内部错误 权重为空", -6)
    asserted = (
        "Process terminated. Assertion Failed\n   at System.Diagnostics.Debug.Fail()\n   at Npu.{}(Expr e)"
    )
    assert not same(asserted.format("Rewrite"), asserted.format("Tile"), -6)


def test_a_line_for_each_node_is_no_evidence_before_any_run_has_passed():
    lines = [f"layer {at} {op}: quantization error 0.0{at}" for at, op in enumerate(OPS)]
    assert read("\n".join([*lines, "the table overflows"])).reason == "the table overflows"


def test_runs_of_which_different_things_are_known_still_match():
    log = "ERROR: no display here today\nERROR: the table overflows"
    knowing = CLASSIFIER.ignoring(Observation(0, "ERROR: no display here today", 1.0))
    informed = read(log, classifier=knowing).signature
    assert informed.cause == "ERROR: the table overflows" and informed.matches(read(log).signature)
    assert not informed.matches(read(log.replace("overflows", "is empty")).signature)


# These are the signatures that the first release stored for these logs.
STORED = [
    (
        raised("KeyError: 'scale'") + "\nThe above exception was the direct cause of the following exception:\n\n"
        + raised("RuntimeError: conversion failed", "main"),
        1,
        Signature("run", Kind.EXCEPTION, "", "RuntimeError", "conversion failed", "", "main:1"),
    ),
    ("Tanh cannot be first\nERROR: odd", 1, Signature("run", Kind.EXIT, "", "status 1", "Tanh cannot be first")),
    ("ERROR: lv440 is odd", 2, Signature("run", Kind.EXIT, "", "status 2", "ERROR: lv440 is odd")),
    ("the table overflows", 3, Signature("run", Kind.EXIT, "", "status 3")),
    ("Unhandled exception. System.Exception: a\n   at P.Main()", -6, Signature("run", Kind.SIGNAL, "SIGABRT")),
]  # fmt: skip


@pytest.mark.parametrize("across_releases", [False, True])
def test_a_stored_signature_matches_what_it_matched(across_releases):
    for (log, status, its_own), (_, _, stored) in itertools.product(STORED, STORED):
        old = Signature.from_json(dict(list(asdict(stored).items())[:7]))
        new = Signature.from_json(asdict(read(log, status).signature))
        for one, other in ((old, new), (new, old)):
            assert one.matches(other, across_releases=across_releases) == (stored is its_own), log


def test_a_mismatch_in_another_output_of_the_same_model_is_another_failure():
    boxes, scores = (
        Signature("run", Kind.WRONG_NUMBERS, output=name, scheme=2) for name in ("boxes", "scores")
    )
    assert boxes.matches(scores) and not boxes.matches(scores, same_model=True)


@pytest.mark.parametrize(
    ("frame", "short"),
    [
        ("npu::Pad<std::vector<int, std::allocator<int> >, 4>::run(int)", "npu::Pad<>::run(int)"),
        ("npu::operator<<(Stream<char>&)", "npu::operator<<(Stream<>&)"),
        ("Ptr<Node>::operator->() const", "Ptr<>::operator->() const"),
        ("<unknown>+0x1f", "<unknown>+0x1f"),
    ],
)
def test_frames_have_no_template_arguments(frame, short):
    assert without_templates(frame) == without_templates(short) == short
