"""Name nodes in a way that still finds them after other steps, or in a new export of the same network."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.types import dtype_name
from bisect_nn.graph.ir.values import Value


@dataclass(frozen=True)
class Nodes:
    """The nodes of one op type and operand types. With no `forms`, all of them."""

    kind: str
    forms: Sequence[str] = ()
    """Digests of their attributes and shapes."""
    names: Sequence[str] = ()
    """Their first outputs. If the model lacks one of these, every node of those forms is taken."""


def kind_at(model: Candidate, at: int) -> str:
    node = model.index.nodes[at]
    operands = (model.reference.describe(name) if name else None for name in node.input)
    types = dict.fromkeys(dtype_name(one.dtype) for one in operands if isinstance(one, Value))
    return f"{node.op_type}({', '.join(types)})"


def select(model: Candidate, positions: Iterable[int]) -> tuple[Nodes, ...]:
    by_kind: dict[str, list[int]] = {}
    for at in sorted(set(positions)):
        by_kind.setdefault(kind_at(model, at), []).append(at)
    return tuple(
        Nodes(kind)
        if len(chosen) == len(_of_kind(model, kind))
        else Nodes(
            kind,
            tuple(dict.fromkeys(_form(model, at) for at in chosen)),
            tuple(_name(model, at) for at in chosen),
        )
        for kind, chosen in by_kind.items()
    )


def positions_of(model: Candidate, selected: Iterable[Nodes]) -> list[int]:
    found: set[int] = set()
    for nodes in selected:
        alike = [
            at for at in _of_kind(model, nodes.kind) if not nodes.forms or _form(model, at) in nodes.forms
        ]
        named = [at for at in _of_kind(model, nodes.kind) if _name(model, at) in nodes.names]
        # A new export may give the same names to other nodes, and other sizes to the same nodes.
        is_named = nodes.names and len(named) == len(nodes.names) and (set(named) <= set(alike) or not alike)
        found.update(named if is_named else alike)
    return [at for at in model.index.units if at in found]


def _of_kind(model: Candidate, kind: str) -> list[int]:
    op, index = kind.rpartition("(")[0], model.index
    return [at for at in index.units if index.nodes[at].op_type == op and kind_at(model, at) == kind]


def _name(model: Candidate, at: int) -> str:
    return next(iter(model.index.writes[at]), "")


def _form(model: Candidate, at: int) -> str:
    node = model.index.nodes[at]
    attributes = sorted((one.name, one.i, one.f, one.s, list(one.ints)) for one in node.attribute)
    shapes = [model.reference.shape(name) for name in node.input if name]
    return hashlib.sha256(repr((attributes, shapes)).encode()).hexdigest()[:12]
