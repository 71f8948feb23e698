"""What `run` and `replay` print."""

from collections.abc import Iterator

from bisect_nn.cli.rows import Row, accuracy_rows, listed, offload_rows, text_of
from bisect_nn.failure import Kind
from bisect_nn.failure.accuracy import cause_text
from bisect_nn.failure.masking import plain
from bisect_nn.toolchain.run_once import RunResult

_TAIL = 30


def run_summary(result: RunResult, quiet: bool, verbose: bool) -> str:
    """The log is shown only where it holds the failure, or with -v."""
    explains = result.signature is not None and result.signature.kind is not Kind.FALLBACK
    lines = plain(result.log).strip("\n").splitlines() if (explains or verbose) and not quiet else []
    if not verbose and len(lines) > _TAIL:
        lines = [f"[{len(lines) - _TAIL} earlier lines: see -v]", *lines[-_TAIL:]]
    return "\n".join([*(f"| {line}" for line in lines), text_of(_rows(result, verbose))])


def _rows(result: RunResult, verbose: bool) -> Iterator[Row]:
    if result.version:
        yield "Toolchain", result.version
    pinned = result.pinned
    caveat = " with its shapes pinned" if pinned and pinned.result.passes != result.failed else ""
    yield "Verdict", f"fails{caveat}: {result.summary}" if result.failed else f"passes{caveat}"
    if result.signature:
        yield "Signature", result.signature.loose()
    yield from listed("Shapes", pinned.lines() if pinned else ())
    yield from offload_rows(result.offload, verbose)
    yield from accuracy_rows(result.accuracy, verbose)
    if result.cause:
        yield "Cause", cause_text(result.cause, result.why)
    if result.same_as_bundle is not None:
        yield "Bundle", f"reports {'the same' if result.same_as_bundle else 'a different'} failure"
