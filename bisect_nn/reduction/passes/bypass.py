"""Take nodes out of a path and join its ends, for faults that need the path but not what is on it."""

from collections.abc import Collection

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.cut import cut
from bisect_nn.graph.edit.editing import retain
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.graph.ir.values import Datum, Value
from bisect_nn.graph.resize.propagate import Resize
from bisect_nn.oracle.problem import Problem
from bisect_nn.reduction.passes.node_groups import NodeGroups
from bisect_nn.search import minimise

_LONG = 5


def join_ends(problem: Problem) -> None:
    """Where all nodes lead to the last, try the first and the last alone."""
    base, index = problem.best, problem.best.index
    anchors = NodeGroups(index).anchors
    if len(anchors) >= _LONG and all(map(index.children, index.units[:-1])):
        problem.offer([bypassed(base, [anchors[0], anchors[-1]])])


def bypass_nodes(problem: Problem) -> None:
    base, anchors = problem.best, NodeGroups(problem.best.index).anchors
    if len(anchors) >= _LONG:
        problem.offer([bypassed(base, [anchors[0], anchors[-1]])])
    base, index = problem.best, problem.best.index
    inner = [at for at in index.units if index.parents(at) and index.children(at)]
    ends = set(index.units) - set(inner)
    minimise(inner, problem.asker(lambda keep: bypassed(base, ends.union(keep))), gallop=True)


def bypassed(base: Candidate, keep: Collection[int]) -> Candidate | None:
    """The kept nodes, each reading the nearest kept node upstream where it used to read a removed one."""
    part = cut(base, keep)
    if part is None:
        return None
    index, kept, structural = part.index, set(keep), structural_tensors(part.proto)
    sources = {
        name: source
        for name in (*index.inputs, *sorted(index.constants - structural))
        if name in base.index.producer
        and (source := _upstream(base, name, kept) or _upstream(base, name, kept, weights=True))
    }
    resize = Resize(part, {}, sources) if sources else None
    if resize is None or not resize.fits:
        return None
    edit = resize.edit()
    # These were outputs only because nothing read them. An output that is also read can be a trigger of its
    # own.
    added = set(sources.values()) - set(base.index.outputs)
    retain(edit.graph.output, lambda value: value.name not in added)
    return edit.finish()


def _upstream(base: Candidate, name: str, keep: set[int], weights: bool = False) -> str | None:
    """The nearest kept tensor upstream that has the same type. One that has the same shape too is preferred.

    Data stands in only for data, and a computed shape for a computed shape. With `weights`, a float that is
    computed from constants stands in for data too. Nodes that only measure a tensor take any type, and with
    `weights` any tensor.
    """
    index, describe = base.index, base.reference.describe
    wanted, folded = describe(name), name in index.folded
    any_type = all(
        index.nodes[at].op_type in ("Shape", "Size")
        for at in keep.intersection(index.consumers.get(name, ()))
    )
    found: list[tuple[bool, int, str]] = []
    seen, pending = {name}, [name]
    for tensor in pending:
        at = index.producer.get(tensor)
        if at is None or tensor in index.constants:
            continue
        is_weight = weights and not folded and _is_float(describe(tensor))
        if (tensor in index.folded) != folded and not (is_weight or (weights and any_type)):
            continue
        if at not in keep:
            pending += [read for read in index.reads[at] if read not in seen]
            seen.update(index.reads[at])
        elif (
            isinstance(value := describe(tensor), Value)
            and isinstance(wanted, Value)
            and (any_type or value.dtype == wanted.dtype)
        ):
            found.append((value.shape != wanted.shape, len(found), tensor))
    return min(found)[2] if found else None


def _is_float(datum: Datum) -> bool:
    return isinstance(datum, Value) and datum.dtype.kind == "f"
