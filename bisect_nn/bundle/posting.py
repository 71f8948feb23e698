"""Whether a bundle is safe to post, and if not, why and what to run next."""

from collections.abc import Iterator, Sequence

from bisect_nn.bundle.audit import Finding
from bisect_nn.bundle.repro import Repro

FEW_VALUES = 256
"""A bundle that is safe to post may have this many of the user's values, each of them declared."""
# More nodes than this show a design, even if the failure needs them all.
_MANY_NODES = 25
# Where the search stopped early, most nodes are there for no reason, and fewer are too many.
_MANY_IF_UNFINISHED, _LARGE_SHARE = 10, 0.25


def architecture_shown(nodes: int, of: int, stopped_early: bool) -> str:
    """A sentence on how much of the architecture a result shows, or nothing if that is little."""
    unfinished = stopped_early and (nodes > _MANY_IF_UNFINISHED or nodes >= max(_LARGE_SHARE * of, 2))
    if not (unfinished or nodes > _MANY_NODES):
        return ""
    return (
        f"It shows {nodes:,} of the original's {of:,} nodes ({nodes / max(of, 1):.0%} of its architecture)."
    )


def objections(repro: Repro, findings: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Each reason not to post the bundle as it is, with what to do about it."""
    if shown := architecture_shown(repro.model.node_count, repro.original.node_count, repro.stopped_early):
        more = "Run the same command again, with a larger --budget or --max-runs if you gave one: it goes on from here."
        yield (
            shown,
            more
            if repro.stopped_early
            else "The failure needs these nodes, so look at graph.svg and decide.",
        )
    if repro.kept_values > FEW_VALUES:
        yield (
            f"It has {repro.kept_values:,} of your values.",
            "The failure needs them, so read the list under Kept and decide.",
        )
    if repro.unscrubbed_by:
        flags = " and ".join(repro.unscrubbed_by)
        yield f"It is not scrubbed, as {flags} asked.", f"Run the same command without {flags}."
    for finding in (finding for finding in findings if finding.is_secret):
        yield (
            f"It has {finding}.",
            "Take the secret out of the file that it came from, and run the same command again.",
        )
