"""Say what a shipment's steps did and what they cost."""

from collections.abc import Iterator

from bisect_nn.graph.printing import printable
from bisect_nn.repair.shipment import Made
from bisect_nn.text.units import counted

_NAMED = 4


def change_text(made: Made) -> str:
    touched = made.edited.touched
    more = f" and {len(touched) - _NAMED:,} more" if len(touched) > _NAMED else ""
    return made.step.change + (f", at {', '.join(map(printable, touched[:_NAMED]))}{more}" if touched else "")


def costs(made: Made) -> Iterator[str]:
    if made.added_nodes > 0:
        yield counted(made.added_nodes, "more node")
    if made.step.kind == "deny list":
        yield "the denied nodes run on the CPU"
    if made.edited.approximates:
        yield "the numbers change"
    yield from filter(None, [made.step.cost])
