"""Choose the samples for the search and those to check it on, and pair each with its float model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_nn.errors import InputError
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import shapes_of
from bisect_nn.inputs import Opened
from bisect_nn.layerwise.bench import Form
from bisect_nn.layerwise.qdq import Pair, pairs_in, without_pairs
from bisect_nn.precision.expectation import QuantizedModel
from bisect_nn.precision.formats import INT8
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.kinds import Toolchain

MOST_SEARCHED, _MOST_HELD_OUT = 3, 2


@dataclass(frozen=True)
class Samples:
    searched: Sequence[Form]
    held_out: Sequence[Form]


def choose_samples(
    opened: Opened, has_inputs: bool, float_model: Candidate | None, toolchain: Toolchain, notify: Notify
) -> Samples:
    """Without `has_inputs`, the calibration samples serve as inputs too."""
    inputs, calibration = opened.data
    inputs = inputs if has_inputs else calibration
    if not inputs:
        notify("the inputs are made up, and accuracy depends on real ones. Give those with --inputs")
    count = max(len(inputs), 1)
    rest = count - min(_MOST_HELD_OUT, max(count // 3, 1), count - 1)
    numbers = [*range(min(rest, MOST_SEARCHED)), *range(rest, count)]
    if len(numbers) < count:
        notify(f"of {count} samples, numbers {', '.join(str(at + 1) for at in numbers)} are used")
    if toolchain.precision == INT8 and not calibration and len(set(map(shapes_of, inputs))) == 1 < count:
        calibration = inputs[:rest]  # Otherwise each sample would get a quantized model of its own.
    chosen = opened.with_data([inputs[at] for at in numbers if inputs], calibration)
    models = (model for _, model in chosen.first_forms(toolchain.static_shapes))
    forms = [
        Form(at + 1, _with_float_form(model, float_model)) for at, model in zip(numbers, models, strict=True)
    ]
    return Samples(
        [form for form in forms if form.number <= rest], [form for form in forms if form.number > rest]
    )


def own_pairs(model: Candidate) -> list[Pair]:
    """The pairs whose float tensors the model has itself. That leaves out stored weights."""
    pairs = pairs_in(QuantizedModel(model.proto, model.workspace.weights))
    return [pair for pair in pairs if pair.quantizer is not None]


def _with_float_form(model: Candidate, given: Candidate | None) -> Candidate:
    if given is None:
        pairs = own_pairs(model)
        return replace(model, float_form=without_pairs(model, pairs)) if pairs else model
    for kind in ("inputs", "outputs"):
        ours, theirs = (sorted(getattr(one.index, kind)) for one in (model, given))
        if ours != theirs:
            raise InputError(f"--float-model has the {kind} {theirs}, but the model has {ours}.")
    return replace(model, float_form=replace(given, samples=model.samples, known_references={}))
