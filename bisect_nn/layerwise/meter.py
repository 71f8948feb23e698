"""Measure on the CPU how far a model's outputs are off when some of its tensors are rounded."""

import contextlib
import statistics
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bisect_nn.failure.accuracy import Accuracy, measure, noise_of
from bisect_nn.failure.compare import LIMIT_DB
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import Array, Sample, Value
from bisect_nn.layerwise.layers import Layers
from bisect_nn.oracle.budget import Budget, BudgetSpent
from bisect_nn.precision.simulation import Simulate, simulation
from bisect_nn.precision.tensors import float_type
from bisect_nn.precision.ties import SELECTIONS

_FEW_VALUES, _DRAWS = 256, 12
# This share of an input's spread is enough to make every 8-bit tensor round otherwise.
_NUDGE = 0.02


class Meter:
    """Its methods raise EvaluationError, and BudgetSpent when the time is up."""

    def __init__(self, simulate: Simulate, samples: Sequence[Sample], budget: Budget) -> None:
        self._simulate, self._samples, self._budget = simulate, list(samples), budget
        self._exact = [simulate((), sample) for sample in samples]
        self._known: dict[tuple[frozenset[str], int], list[Accuracy]] = {}
        self.sample_count = len(samples)
        values = sum(array.size for outputs in self._exact for array in outputs.values())
        for seed in range(len(samples), _DRAWS if values < _FEW_VALUES else 0):
            self._samples.append(_nudged(samples[seed % len(samples)], seed))
            self._exact.append(simulate((), self._samples[-1]))

    @classmethod
    @contextlib.contextmanager
    def open(cls, layers: Layers, samples: Sequence[Sample], budget: Budget) -> Iterator["Meter"]:
        with simulation(layers.model, layers.roundings, watched_tensors(layers.model)) as simulate:
            yield cls(simulate, samples, budget)

    def accuracy(self, rounded: Collection[str], sample: int) -> list[Accuracy]:
        """That of each watched tensor."""
        if (key := (frozenset(rounded), sample)) not in self._known:
            if self._budget.seconds_left() <= 0:
                raise BudgetSpent
            found = self._simulate(rounded, self._samples[sample])
            self._known[key] = [_measure(want, found[name]) for name, want in self._exact[sample].items()]
        return self._known[key]

    def noise(self, rounded: Collection[str], steady: bool = False) -> float:
        """That of the worst watched tensor, as the mean over the samples.

        In an output of a few values, errors often cancel by luck. `steady` then adds nudged copies of the samples.
        """
        samples = range(len(self._samples) if steady else self.sample_count)
        return statistics.fmean(
            noise_of(min(one.sqnr_db for one in self.accuracy(rounded, at))) for at in samples
        )


def watched_tensors(model: Candidate) -> list[str]:
    """The float outputs. In place of one that a TopK or the like picks, or that is quantized, it is the values before.

    What is picked jumps at the least noise, so it would say nothing of where the noise comes from.
    """
    index = model.index
    picked_from: dict[str, tuple[str, ...]] = {}
    for at in index.units:
        node = index.nodes[at]
        sources = [name for read in index.reads[at] for name in picked_from.get(read, ())]
        if node.op_type in SELECTIONS and not sources:
            sources = [node.input[place] for place in SELECTIONS[node.op_type]]
        elif node.op_type == "QuantizeLinear" and node.output[0] in index.outputs and not sources:
            sources = [node.input[0]]
        if sources:
            sources += [name for name in index.reads[at] if name not in picked_from]
            picked_from.update(dict.fromkeys(index.writes[at], tuple(dict.fromkeys(sources))))
    names = dict.fromkeys(name for output in index.outputs for name in picked_from.get(output, [output]))
    return [name for name in names if name not in index.folded and float_type(model, name) is not None]


def _measure(want: Array, got: Array) -> Accuracy:
    return measure(want, got) if want.shape == got.shape else Accuracy(-LIMIT_DB, 0, 0)


def _nudged(sample: Sample, seed: int) -> Sample:
    """Small inputs and masks may be settings, so they stay as they are."""
    dice, nudged = np.random.RandomState(seed), dict(sample)
    for name, value in sample.items():
        if isinstance(value, Value) and value.dtype.kind == "f" and value.size > _FEW_VALUES:
            array = value.array()
            if np.isfinite(array).all() and len(np.unique(array)) > 2:
                nudged[name] = Value.of(
                    (array + _NUDGE * array.std() * dice.normal(size=array.shape)).astype(array.dtype)
                )
    return nudged
