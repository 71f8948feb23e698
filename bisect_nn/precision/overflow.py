"""Find where a model's values leave the range of float16, and whether that is why its outputs are off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.failure.accuracy import measure
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.index import label
from bisect_nn.precision.formats import FLOAT16_MAX
from bisect_nn.precision.rounding import Float16
from bisect_nn.precision.simulation import Outputs, simulation
from bisect_nn.precision.tensors import data_tensors, ranges_of, readers

_MOST_TRIED = 16
# An overflow is the reason if by itself it leaves the outputs no more than this much better than they are.
_MARGIN_DB = 6.0


@dataclass(frozen=True)
class Overflow:
    tensor: str
    """The first tensor that is out of range."""
    largest: float
    """The size of its largest value."""
    node: str
    """The node that makes it. For an input or a weight, the first that reads it."""
    op_type: str

    def __str__(self) -> str:
        return (
            f"a float16 overflow in {self.op_type} {self.node!r}, whose tensor {self.tensor!r} reaches "
            f"{self.largest:.3g} where float16 ends at {FLOAT16_MAX:.0f}"
        )


def out_of_range(model: Candidate) -> list[dict[str, float]]:
    """The largest size in each tensor that float16 cannot hold. Tensors that feed each other are in one table."""
    index, groups = model.index, list[dict[str, float]]()
    for name, (low, high) in ranges_of(model, data_tensors(model), model.samples[:1]).items():
        if max(-low, high) > FLOAT16_MAX:
            operands = index.reads[index.producer[name]] if name in index.producer else ()
            earlier = next((group for group in groups if not group.keys().isdisjoint(operands)), None)
            if earlier is None:
                groups.append(earlier := {})
            earlier[name] = max(-low, high)
    return groups


def harmful_overflow(
    model: Candidate,
    groups: Sequence[Mapping[str, float]],
    expected: Outputs,
    sqnr_db: float,
    saturates: bool,
) -> Overflow | None:
    """The first overflow that alone takes one of these outputs down to about `sqnr_db`.

    A mask that holds the least float32 overflows too, and does no harm. Raises EvaluationError.
    """
    if not groups:
        return None
    roundings = {name: Float16(saturates) for group in groups[:_MOST_TRIED] for name in group}
    with simulation(model, roundings, list(expected)) as simulate:
        for group in groups[:_MOST_TRIED]:
            found = simulate(group, model.samples[0])
            if any(
                found[name].size != want.size
                or measure(want, found[name]).sqnr_db <= max(sqnr_db, 0) + _MARGIN_DB
                for name, want in expected.items()
            ):
                return _described(model, *next(iter(group.items())))
    return None


def _described(model: Candidate, tensor: str, largest: float) -> Overflow:
    index = model.index
    is_computed = tensor in index.producer and tensor not in index.folded
    node = index.nodes[
        next(iter([] if is_computed else readers(model, tensor)), index.producer.get(tensor, 0))
    ]
    return Overflow(tensor, largest, label(node), node.op_type)
