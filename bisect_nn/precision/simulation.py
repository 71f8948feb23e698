"""Run a model on the CPU with some of its tensors rounded."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import Array, Sample, Value
from bisect_nn.precision.rewrite import Rewrite
from bisect_nn.precision.rounding import Rounding

Outputs = Mapping[str, Array]
Simulate = Callable[[Collection[str], Sample], Outputs]
"""Gives the outputs for a sample, with just these tensors rounded. Raises EvaluationError."""


@contextlib.contextmanager
def simulation(
    model: Candidate, roundings: Mapping[str, Rounding], outputs: Sequence[str]
) -> Iterator[Simulate]:
    """Each rounding has a switch, so the model is loaded once for any number of choices."""
    rewrite = Rewrite(model.proto)
    switches = rewrite.input(TensorProto.BOOL)
    for at, (name, rounding) in enumerate(roundings.items()):
        switch = rewrite.op("Gather", switches, rewrite.constant(at, np.int64))
        rewrite.replace(name, partial(rewrite.if_set, switch, change=partial(rounding, rewrite)))
    with model.workspace.evaluator.holding(rewrite.finish(outputs)) as infer:

        def simulate(rounded: Collection[str], sample: Sample) -> Outputs:
            chosen = set(rounded)
            found = infer(
                {**sample, switches: Value.of(np.array([name in chosen for name in roundings], bool))}
            )
            return {name: found[rewrite.latest(name)] for name in outputs}

        yield simulate
