"""The baseline: widen layers in the order of their own error, until the target is met."""

import bisect
import math
from collections.abc import Iterator
from itertools import accumulate
from operator import or_

from bisect_nn.graph.io.load import load_model
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs import InputSpec, open_model
from bisect_nn.layerwise.layers import Layers
from bisect_nn.layerwise.qdq import matched
from bisect_nn.precision.expectation import QuantizedModel
from scripts.accuracy.subject import Subject


def rankings(subject: Subject) -> Iterator[list[tuple[int, list[str]]]]:
    """The number of layers and their nodes for each start of the ranking: without their readers, and with them.

    A layer's own error is that of its worst tensor. The layers are nnbisect's, so that the counts compare.
    """
    errors, qdq = subject.own_errors()
    with Workspace() as workspace:
        _, model = next(
            open_model(subject.model, workspace, InputSpec(data=subject.samples[:1])).candidates(False)
        )
        pairs = matched(QuantizedModel(load_model(qdq, workspace.weights).proto, workspace.weights), model)
        layers = Layers(model, {pair.tensor: pair.grid for pair in pairs})

    def own_error(layer: int) -> float:
        return min((errors.get(name, math.inf) for name in layers.own_tensors(layer)), default=math.inf)

    order = sorted(range(len(layers)), key=own_error)
    for steps in ([frozenset({at}) for at in order], [layers.with_readers(at) for at in order]):
        yield [(len(wide), layers.with_constants(wide)) for wide in dict.fromkeys(accumulate(steps, or_))]


def least_by_own_error(subject: Subject, target: float) -> tuple[int, list[str]]:
    """The better of the two rankings, each bisected on the emulator.

    A set with which the model does not run counts as the next that does, so that it cannot mislead the bisection.
    """
    return min(
        sets[_first_to_meet(subject, [nodes for _, nodes in sets], target)] for sets in rankings(subject)
    )


def _first_to_meet(subject: Subject, sets: list[list[str]], target: float) -> int:
    def compiling(start: int) -> int:
        return next(
            (at for at in range(start, len(sets)) if not math.isnan(subject.sqnr(sets[at]))), len(sets) - 1
        )

    places = range(len(sets) - 1)
    return compiling(
        bisect.bisect_left(places, True, key=lambda at: subject.sqnr(sets[compiling(at)]) >= target)
    )
