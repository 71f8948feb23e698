"""The page of steps in `fixed/`. It is plain text, so that no name or log line can be taken for markup."""

from collections.abc import Iterator

from bisect_nn.shipping.result import Fix
from bisect_nn.text.progress import for_terminal

PAGE = "README.txt"


def page_text(report: Fix, toolchain: str) -> str:
    return "".join(f"{for_terminal(line.replace(chr(10), ' '))}\n" for line in _lines(report, toolchain))


def _lines(report: Fix, toolchain: str) -> Iterator[str]:
    yield f"{report.model.name} {'passes' if report.passes else 'does NOT pass yet'} on {toolchain}."
    yield "This folder has your weights, names and settings: do not post it."
    yield ""
    facts = {
        "Left": report.remaining,
        "Stopped": report.stopped,
        "Checked": report.checked,
        "Offload": report.offload,
    }
    yield from (f"{head + ':':10}{text}" for head, text in facts.items() if text)
    yield from (f"{'Accuracy:':10}{name!r}: {one}" for name, one in report.accuracy.items())
    yield from (f"{'Option:':10}{key}={value}" for key, value in report.options.items())
    if split := report.split:
        parts = ", ".join(path.name for path in (split.before, report.model, split.after) if path)
        yield f"{'Parts:':10}{parts}, which {split.script.name} runs in turn"
    for number, step in enumerate(report.steps, 1):
        yield from ("", f"Step {number}: {step.change}")
        details = {"Cause": step.cause, "Cost": step.cost, "Narrows": step.narrows}
        yield from (f"  {head + ':':9}{text}" for head, text in details.items() if text)
    if report.tried:
        yield from ("", "Tried without success:")
        yield from (f"- {attempt.change}: {attempt.result}" for attempt in report.tried)
    yield from ("", "To repeat the steps on a new export: nnbisect fix --apply THIS_FOLDER NEW.onnx")
