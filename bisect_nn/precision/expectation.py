"""What the precision alone would give: the same quantized model on the CPU, or the CPU with float16's rounding."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from onnx import ModelProto

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import Index
from bisect_nn.graph.ir.weights import Weights
from bisect_nn.precision.formats import FLOAT32, INT8
from bisect_nn.precision.jitter import dither_quantizers, jitter_results, quantizers_in
from bisect_nn.precision.rewrite import Rewrite
from bisect_nn.precision.rounding import Float16
from bisect_nn.precision.simulation import Outputs
from bisect_nn.precision.tensors import data_tensors

_NOISY_RUNS = 4
# Against a float model, a little dither is enough to show how much the error depends on luck. Against the
# quantized model itself, any value may be one step off.
_STEPS_AGAINST_FLOAT, _STEPS_AGAINST_ITSELF = 0.1, 0.5


@dataclass(frozen=True)
class QuantizedModel:
    """A model in QDQ form, as a skeleton with its data."""

    proto: ModelProto
    weights: Weights


@dataclass(frozen=True)
class Expectation:
    model: Candidate
    """The model whose outputs are the reference."""
    precision: str
    """The toolchain's. One of int8 is taken to compute in float16 whatever it leaves in float."""
    quantized: QuantizedModel | None = None
    """What the toolchain ran in its place, if that is known."""

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantized or quantizers_in(self.model.index))

    @property
    def coarsest(self) -> str:
        return INT8 if self.is_quantized else self.precision

    @property
    def can_be_computed(self) -> bool:
        return self.precision != INT8 or self.is_quantized

    @property
    def is_complete(self) -> bool:
        """False if the toolchain rounds tensors that are out of reach, inside a body or a function."""
        if self.quantized or self.precision == FLOAT32:
            return True
        proto = self.model.proto
        return sum(not walk.is_constant(node) for node in proto.graph.node) == self.model.node_count

    @property
    def subject(self) -> str:
        if self.quantized:
            return "the same quantized model on the CPU"
        if self.is_quantized:
            return "the CPU with its quantizers' near ties rounded otherwise"
        return f"the CPU with {self.precision}'s rounding"

    def runs(self, names: Sequence[str]) -> Generator[Outputs, None, None]:
        """These outputs in several runs, each of which a correct toolchain might give. Raises EvaluationError."""
        if self.quantized or self.precision != FLOAT32:
            yield from self._runs(names, noisy=False)
        yield from self._runs(names, noisy=True)
        if self.precision != FLOAT32:
            yield from self._runs(names, noisy=False, saturates=False)

    def _runs(
        self, names: Sequence[str], noisy: bool, saturates: bool = True
    ) -> Generator[Outputs, None, None]:
        model, quantized = self.model, self.quantized
        rewrite = Rewrite(quantized.proto if quantized else model.proto)
        if noisy and not quantized:
            jitter_results(rewrite, model, self.precision != FLOAT32)
        for name in self._in_float16(rewrite.index):
            rewrite.replace(name, partial(Float16(saturates), rewrite))
        if noisy:
            dither_quantizers(rewrite, _STEPS_AGAINST_FLOAT if quantized else _STEPS_AGAINST_ITSELF)
        proto, weights = rewrite.finish(names), quantized.weights if quantized else None
        with model.workspace.evaluator.holding(proto, weights) as infer:
            for _ in range(_NOISY_RUNS if noisy else 1):
                found = infer(model.samples[0])
                yield {name: found[rewrite.latest(name)] for name in names}

    def _in_float16(self, index: Index) -> Iterator[str]:
        """`index` is of the model that runs. Between a DequantizeLinear and a QuantizeLinear there are no floats."""
        for name in data_tensors(self.model) if self.precision != FLOAT32 else ():
            makers = [index.nodes[index.producer[name]].op_type] if name in index.producer else []
            readers = [index.nodes[at].op_type for at in index.consumers.get(name, ())]
            if (makers or readers) and "DequantizeLinear" not in makers and "QuantizeLinear" not in readers:
                yield name
