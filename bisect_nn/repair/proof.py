"""Show on the reference, which runs with optimisations off, that a shipment computes what the user's model does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from onnx import ModelProto, NodeProto

from bisect_nn.errors import InputError
from bisect_nn.failure.accuracy import measure
from bisect_nn.failure.compare import Tolerance, worst_of
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.types import admits, dims_of
from bisect_nn.graph.ir.values import Array, Sample, Value, resized
from bisect_nn.precision.formats import FLOAT16, FLOAT32, TOLERANCES
from bisect_nn.repair.shipment import Shipment
from bisect_nn.text.units import counted

Outputs = dict[str, Array]
_FEW_VALUES = 4
_MOST_GROWN_BYTES = 16 << 20


@dataclass(frozen=True)
class Proof:
    holds: bool
    text: str
    sqnr_db: float | None = None
    """For an approximation, the least of any output on the user's samples."""


class Prover:
    def __init__(self, model: Candidate, given: Sequence[Sample], leeway: Tolerance | None = None) -> None:
        """`leeway` is what an approximation must keep to. `given` starts with the model's own sample."""
        self._model, self._given, self._leeway = model, given, leeway
        self._proofs: dict[object, Proof] = {}

    def prove(self, shipment: Shipment) -> Proof:
        if shipment.model is self._model:
            return Proof(True, "")
        key = shipment.whole.digest, shipment.model.digest
        if key not in self._proofs:
            self._proofs[key] = self._proved(shipment)
        return self._proofs[key]

    def _proved(self, shipment: Shipment) -> Proof:
        if not self._cases[0][1]:
            return Proof(
                False, "not offered: the reference cannot compute the original's outputs to compare with"
            )
        if set(shipment.whole.index.inputs) != set(self._model.index.inputs):
            return Proof(False, "it changes the model's inputs")
        drops = any(step.kind == "output" for step in shipment.steps)
        names = [
            name for name in self._model.index.outputs if not drops or name in shipment.whole.index.outputs
        ]
        pairs: list[tuple[Outputs, Outputs]] = []
        for number, (sample, expected) in enumerate(self._cases):
            is_given = number < len(self._given)
            # An approximation holds for the values that occur, and made-up ones may be far from those.
            if not expected or not (
                is_given or (_takes(shipment.whole, sample) and not shipment.approximates)
            ):
                continue
            if not _takes(shipment.whole, sample):
                return Proof(False, f"it does not take sample {number + 1}, which has other shapes")
            before, after = (
                {name: expected[name] for name in names if name in expected},
                _run(shipment, sample),
            )
            if mismatch := worst_of(self._tolerance(shipment, before).mismatches(before, after, ())):
                where = f"sample {number + 1}" if is_given else "a made-up sample"
                return Proof(False, f"it changes the reference outputs on {where}: {mismatch.message}")
            pairs.append((before, after))
        return self._described(pairs, len(names), shipment.approximates)

    def _tolerance(self, shipment: Shipment, outputs: Outputs) -> Tolerance:
        if shipment.approximates and self._leeway:
            return self._leeway
        is_half = any(array.dtype == np.float16 for array in outputs.values())
        return Tolerance(*TOLERANCES[FLOAT16 if is_half else FLOAT32])

    def _described(self, pairs: Sequence[tuple[Outputs, Outputs]], count: int, approximates: bool) -> Proof:
        arrays = [(want, after[name]) for before, after in pairs for name, want in before.items()]
        is_exact = all(want.tobytes() == got.tobytes() for want, got in arrays)
        least = min((measure(want, got).sqnr_db for want, got in arrays), default=None)
        how = "identical" if is_exact else "equal but for rounding"
        if approximates and not is_exact:
            how = f"within an SQNR of {least:.1f} dB"
        given = sum(bool(expected) for _, expected in self._cases[: len(self._given)])
        text = f"its reference outputs are {how} on {counted(given, 'sample')}"
        text += f" and {len(pairs) - given} more that nnbisect made up" if len(pairs) > given else ""
        text += (
            "" if len(pairs[0][0]) == count else f" ({len(pairs[0][0])} of {count} outputs could be compared)"
        )
        return Proof(True, text, least if approximates else None)

    @cached_property
    def _cases(self) -> list[tuple[Sample, Outputs]]:
        """The samples with the original's outputs, which are empty where it does not run."""
        samples = [*self._given, *_made_up(self._model)]
        return [(sample, _outputs(self._model, sample)) for sample in samples]


def _outputs(model: Candidate, sample: Sample) -> Outputs:
    proto = _without_noise(model)
    if sample is not model.samples[0] or proto is not model.proto:
        own = {name: sample[name] for name in model.index.inputs}
        model = replace(model, proto=proto, samples=(own,), known_references={})
    try:
        if model.unrunnable():
            return {}
        return {name: value.array() for name, value in model.expected_outputs().items()}
    except InputError:  # A made-up size can be too large.
        return {}


def _without_noise(model: Candidate) -> ModelProto:
    """Put the cosine of its input in the place of noise, so that what follows a random op can be compared."""

    def noises(proto: ModelProto) -> list[NodeProto]:
        return [
            node
            for node in walk.all_nodes(proto)
            if node.op_type in ("RandomNormalLike", "RandomUniformLike")
        ]

    if not noises(model.proto):
        return model.proto
    proto = ModelProto.FromString(model.skeleton)
    for node in noises(proto):
        node.op_type = "Cos"
        del node.attribute[:]
    return proto


def _run(shipment: Shipment, sample: Sample) -> Outputs:
    """Run the parts in turn, as they are shipped."""
    known, parts = dict(sample), shipment.parts
    if not shipment.is_split:
        return _outputs(shipment.model, sample)
    for part in filter(None, (parts.before, parts.main, parts.after)):
        if not _takes(part, known):
            return {}
        known |= {name: Value.of(array) for name, array in _outputs(part, known).items()}
    return {name: value.array() for name, value in known.items() if isinstance(value, Value)}


def _takes(model: Candidate, sample: Sample) -> bool:
    return all(
        name in sample
        and (not isinstance(value := sample[name], Value) or admits(declared.type, value.shape))
        for name, declared in model.index.inputs.items()
    )


def _made_up(model: Candidate) -> Iterator[Sample]:
    """Other values of the sample's size, then of both signs and larger, and then at other dynamic sizes.

    An input of a few values is usually a rate, a length or a switch, so it stays. Integers are only shuffled.
    """
    random, sample = np.random.RandomState(0), model.samples[0]
    tensors = {
        name: one.array() for name, one in sample.items() if isinstance(one, Value) and one.size > _FEW_VALUES
    }

    def varied(array: Array, gain: float) -> Array:
        if array.dtype.kind != "f":
            return random.permutation(array.ravel()).reshape(array.shape)
        finite = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        centre, spread = (
            (finite.mean(), finite.std() or 1) if gain == 1 else (0, gain * (abs(finite).mean() or 1))
        )
        return np.asarray(random.normal(centre, spread, array.shape), array.dtype)

    for gain in (1, 2) if tensors else ():
        yield {**sample, **{name: Value.of(varied(array, gain)) for name, array in tensors.items()}}
    grown = {}
    for name, one in sample.items():
        dims = dims_of(model.index.inputs[name].type)
        if isinstance(one, Value) and dims and not all(isinstance(dim, int) for dim in dims):
            shape = tuple(
                size if isinstance(dim, int) else 2 * size for dim, size in zip(dims, one.shape, strict=True)
            )
            if np.prod(shape) * one.dtype.itemsize > _MOST_GROWN_BYTES:
                return
            grown[name] = Value.of(resized(one.array(), shape))
    yield from [{**sample, **grown}] * bool(grown)
