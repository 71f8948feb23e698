"""The summary that a reduction prints when it ends."""

import shlex
from collections.abc import Iterator

from bisect_nn.bundle.explanation import Explanation, Topic
from bisect_nn.cli.rows import Row, listed, offload_rows, text_of
from bisect_nn.failure import Verdict
from bisect_nn.failure.accuracy import cause_text
from bisect_nn.graph.printing import printable
from bisect_nn.reduction.result import Reduction
from bisect_nn.repair.result import WorkaroundSearch
from bisect_nn.text.units import counted, size_text


def summary(result: Reduction) -> str:
    return "\n\n".join(text_of(_rows(one)) for one in (result, *result.further))


def _rows(result: Reduction) -> Iterator[Row]:
    before = f"{counted(result.nodes_before, 'node')} ({size_text(result.bytes_before)})"
    after = f"{counted(result.nodes_after, 'node')} ({size_text(result.bytes_after)})"
    effort = f"{counted(result.runs, 'run')}, {result.seconds:.0f} s"
    yield "Reduced", f"{before} -> {after} in {effort}{'' if result.minimal else '; NOT minimal'}"
    yield from _failure(result)
    if result.signature.refusal:
        yield from offload_rows(result.offload)
    yield from listed("Shapes", result.pinned.lines() if result.pinned else ())
    yield from _blame(result)
    yield from listed("Trigger", list(_trigger(result.explanation)))
    yield from listed("Elsewhere", [f"{one.toolchain}: {one.result}" for one in result.explanation.elsewhere])
    yield from listed("Warning", list(result.warnings))
    others = [
        f"{other.summary} ({counted(other.nodes, 'node')}, in {other.folder})"
        for other in result.other_failures
    ]
    yield from listed("Also met", others)
    yield from listed("Kept", list(result.kept) or ["none of your weights, input values or names"])
    if result.shows_command:
        yield "", "your command or options are shown, without folders and secrets"
    yield "Bundle", f"{result.bundle}/ and {result.archive}"
    if not result.safe_to_post:
        yield from listed("", ["NOT safe to post", *result.why_not_safe])
        yield from listed("Next", list(result.next_steps))
    if result.workaround:
        yield from listed("Workaround", list(_workaround(result.workaround)))


def _failure(result: Reduction) -> Iterator[Row]:
    rate = f"{result.reproduced[0]} of {counted(result.reproduced[1], 'run')}"
    yield "Failure", f"{result.reason or result.failure} ({rate})"
    if result.reason and result.reason not in result.failure:
        yield "", result.failure
    yield "Signature", result.signature.loose()
    if result.cause:
        yield "Cause", cause_text(result.cause, result.why)
    if result.original_failure:
        yield "Original", result.original_failure


def _blame(result: Reduction) -> Iterator[Row]:
    if not result.culprits:
        yield "To blame", "unknown: the search stopped early, so any node of the result may be innocent"
        return
    yield from listed("To blame", [f"{culprit.op_type} {culprit.name!r}" for culprit in result.culprits])
    if more := sum(place.counts for place in result.places[1:]):
        listing = result.bundle.with_name(result.bundle.name.replace("repro", "places") + ".txt")
        yield "", f"the same pattern is in {counted(more, 'more place')}: see {listing}"
    if result.explanation.confirmation:
        yield "", result.explanation.confirmation


def _trigger(found: Explanation) -> Iterator[str]:
    """The main results of the experiments. Nodes are left out, since a minimal model needs each of them."""
    yield from (f"{limit.tensor!r} {limit}" for limit in found.limits[:3])
    stated = tuple(f"{printable(limit.tensor)} at {limit.passes_at} " for limit in found.limits)
    shown = [
        e
        for e in found.experiments
        if e.topic is not Topic.NODE
        and (e.topic is not Topic.SIZE or (e.result is Verdict.PASSES and not e.change.startswith(stated)))
    ]
    changing = [e for result in (Verdict.PASSES, Verdict.OTHER) for e in shown if e.result is result]
    yield from (f"{e.result.value}: {e.change}" for e in changing[:5])
    # That a blamed op can be swapped for another says more than that a value can.
    shown.sort(key=lambda e: e.topic is not Topic.OP)
    if harmless := [e.change for e in shown if e.result is Verdict.SAME]:
        yield f"still fails: {'; '.join(harmless[:4])}"


def _workaround(search: WorkaroundSearch) -> Iterator[str]:
    if found := search.found:
        yield found.change
        yield from (f"use --option {shlex.quote(f'{key}={value}')}" for key, value in found.options.items())
        if found.model:
            yield f"use {found.model}, which is not for posting"
        yield f"cost: {found.cost}"
        yield found.checked
    elif search.tried:
        yield f"none found; {search.notes} lists the {len(search.tried)} tried"
    elif not search.stopped:
        yield "none found: no kind fits this case"
    if search.stopped:
        yield f"the search stopped early: {search.stopped}"
