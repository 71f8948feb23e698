"""What report.md and report.html both say. The templates only arrange and escape it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from textwrap import shorten

from bisect_nn.bundle.explanation import Experiment
from bisect_nn.bundle.schema import FailureFacts, Report
from bisect_nn.failure import Signature, Verdict
from bisect_nn.failure.accuracy import cause_text, tolerance_text
from bisect_nn.graph.printing import printable
from bisect_nn.text.units import counted, size_text

_NAMED_OPS, _TITLE_CAUSE = 5, 120


@dataclass(frozen=True)
class Row:
    """One row of the trigger table."""

    topic: str
    change: str
    result: str
    conclusion: str
    detail: str


@dataclass(frozen=True)
class Wording:
    title: str
    cause: str
    """The end of the title, in the toolchain's words."""
    headlines: Sequence[str]
    signature: Sequence[str]
    setup: Sequence[tuple[str, str]]
    model: str
    checks: Sequence[tuple[str, str]]
    rows: Sequence[Row]
    limits: Sequence[str]
    privacy: str


def wording(report: Report) -> Wording:
    found, model, failure = report.explanation, report.model, report.failure
    rows = [Row(e.topic.value, e.change, e.result.value, _conclusion(e), e.detail) for e in found.experiments]
    checks = [("onnx.checker", f"rejects it: {model.checker}" if model.checker else "accepts it")]
    if not report.original_valid:
        checks.append(("onnx.checker, on the original", "rejects it"))
    checks += [(one.toolchain, ": ".join(filter(None, [one.result, one.detail]))) for one in found.elsewhere]
    opsets = ", ".join(f"{printable(domain)} {version}" for domain, version in model.opsets.items())
    size = f"{counted(model.nodes, 'node')}, {size_text(model.bytes)}, cut from {report.original_nodes:,}"
    return Wording(
        title=_title(report),
        cause=_cause(failure),
        headlines=[*([] if failure.reason in failure.summary else [failure.reason]), failure.summary],
        signature=_signature(failure.signature),
        setup=_setup(report),
        model=f"{size}; IR version {model.ir_version}; opset {opsets}",
        checks=checks,
        rows=rows,
        limits=[f"{printable(limit.tensor)} {limit}" for limit in found.limits],
        privacy=_privacy(report),
    )


def _privacy(report: Report) -> str:
    unsafe = ["This bundle is not safe to post.", *report.why_not_safe] if report.why_not_safe else []
    command = (
        ["The command or its options are shown, without folders and secrets."] if report.shows_command else []
    )
    scrubbed = "Weights and inputs are synthetic, names are new and metadata is gone"
    return " ".join([*unsafe, *command, scrubbed + (", except for:" if report.kept else ".")])


def _conclusion(experiment: Experiment) -> str:
    """Word a result. One other size or value that still fails shows "no effect", and never "not needed"."""
    passes, same = ("needed", "not needed") if experiment.removal else ("matters", "no effect")
    return {Verdict.PASSES: passes, Verdict.SAME: same}.get(experiment.result, "unclear")


def _title(report: Report) -> str:
    signature = report.failure.signature
    # A custom op's name may be anything, and a title cannot be quoted.
    ops = [op if op.isascii() and op.isalnum() else "a custom op" for op in report.model.op_types]
    named = report.minimal and 0 < len(ops) <= _NAMED_OPS
    subject = ", ".join(ops) if named else f"a model of {counted(len(ops), 'node')}"
    what = signature.signal or signature.kind.value
    return f"{what[0].upper()}{what[1:]} on {subject}"


def _cause(failure: FailureFacts) -> str:
    """A title has little room. An error has its point at the end, after the place that it comes from."""
    cause = " ".join((failure.reason or failure.signature.frame).split())
    if len(cause) <= _TITLE_CAUSE:
        return cause
    if failure.signature.refusal:
        return shorten(cause, _TITLE_CAUSE, placeholder=" ...")
    end = cause[-_TITLE_CAUSE:]
    return f"... {end.partition(' ')[2] if ' ' in end[:30] else end}"


def _signature(signature: Signature) -> list[str]:
    """A line for each part that is set, but for those that are never compared by themselves."""
    values = {field.name: getattr(signature, field.name) for field in fields(signature) if field.compare}
    parts = {name: value for name, value in values.items() if value and isinstance(value, str | tuple)}
    parts["kind"] = signature.kind.value
    width = max(map(len, parts))
    return [
        f"{'' if at else name:{width}}  {line}"
        for name, value in parts.items()
        for at, line in enumerate(value if isinstance(value, tuple) else [value])
    ]


def _setup(report: Report) -> list[tuple[str, str]]:
    toolchain, failure, judging = report.toolchain, report.failure, report.judging
    own = {
        "cmd": "the command below",
        "predicate": "a Python predicate",
        "ask": "one that a person ran by hand",
    }.get(toolchain.backend)
    backend = own or f"backend {toolchain.backend}"
    stage = failure.signature.stage
    if stage in toolchain.stages and (before := toolchain.stages[: toolchain.stages.index(stage)]):
        stage += f", after {', '.join(before)}"
    options = (f"{key}={' '.join(v) if isinstance(v, list) else v}" for key, v in toolchain.options.items())
    offloaded = toolchain.offloaded
    rows = {
        "Toolchain": f"{toolchain.version} ({backend})" if toolchain.version else backend,
        "Host": report.host + (", in a container" if toolchain.container else ""),
        "Device": toolchain.device and f"over {toolchain.device}",
        "Stage": stage,
        "Options": ", ".join(options),
        "Offloaded": f"{offloaded[0]} of {counted(offloaded[1], 'node')}" if offloaded else "",
        "Tolerance": tolerance_text(judging.tolerance) if judging.tolerance else "",
        "Accuracy": "; ".join(f"{name}: {one}" for name, one in failure.accuracy.items()),
        "Cause": cause_text(failure.cause, failure.why) if failure.cause else "",
        "Timeout": f"{judging.timeout:g} s" if judging.timeout else "",
        "Repeat": f"up to {judging.repeat:,} times in each run" if judging.repeat else "",
        "Reproduced": f"{failure.reproduced} of {counted(failure.attempts, 'run')}",
    }
    return [(head, text) for head, text in rows.items() if text]
