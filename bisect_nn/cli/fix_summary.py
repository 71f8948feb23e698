"""The summary that `fix` prints when it ends."""

import shlex
from collections.abc import Iterator

from bisect_nn.cli.rows import Row, accuracy_rows, listed, offload_rows, text_of
from bisect_nn.shipping.result import Fix
from bisect_nn.text.units import counted

_LONGEST_OPTION = 100


def fix_summary(report: Fix, in_full: bool) -> str:
    return text_of(_rows(report, in_full))


def _rows(report: Fix, in_full: bool) -> Iterator[Row]:
    steps = f"after {counted(len(report.steps), 'step')}" if report.steps else "as it is"
    effort = (
        f"{counted(report.runs, 'run')}, {report.whole_runs:,} of the whole model, {report.seconds:.0f} s"
    )
    yield "Verdict", f"the model {'passes' if report.passes else 'does NOT pass'} {steps} ({effort})"
    for number, step in enumerate(report.steps, 1):
        yield f"Step {number}", step.change
        details = {"cause": step.cause, "cost": step.cost, "narrows": step.narrows}
        yield from (("", f"{head}: {text}") for head, text in details.items() if text)
    facts = {"Left": report.remaining, "Stopped": report.stopped, "Checked": report.checked}
    yield from ((head, text) for head, text in facts.items() if text)
    if not report.passes:
        yield from listed("Tried", (f"{one.change}: {one.result}" for one in report.tried), in_full)
    yield from offload_rows(report.offload, in_full)
    yield from accuracy_rows(report.accuracy, in_full)
    yield "Ship" if report.passes else "So far", f"{report.model}, which is not for posting"
    flags = [f"--option {shlex.quote(f'{key}={value}')}" for key, value in report.options.items()]
    if sum(map(len, flags)) > _LONGEST_OPTION:
        yield "", f"with the options in {report.model.with_name('options.txt')}"
    elif flags:
        yield "", f"with {' '.join(flags)}"
    if split := report.split:
        others = " and ".join(path.name for path in (split.before, split.after) if path)
        yield "", f"with {others} on the CPU, as {split.script} joins them"
    tickets = (
        f"{one.archive}{'' if one.safe_to_post else ' (NOT safe to post)'}: {one.failure}"
        for one in report.bundles
    )
    yield from listed("Bundles", tickets, in_full=True)
