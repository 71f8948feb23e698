"""How a toolchain rounds one model, and how its layers can be widened there."""

from collections.abc import Sequence
from dataclasses import dataclass

from bisect_nn.layerwise import roundings, wideners
from bisect_nn.layerwise.bench import Form
from bisect_nn.layerwise.layers import Layers
from bisect_nn.layerwise.meter import watched_tensors
from bisect_nn.layerwise.qdq import Pair, matched
from bisect_nn.layerwise.samples import own_pairs
from bisect_nn.layerwise.wideners import Widen
from bisect_nn.precision.expectation import Expectation
from bisect_nn.precision.formats import FLOAT16, INT8
from bisect_nn.precision.overflow import out_of_range
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.kinds import Toolchain


@dataclass(frozen=True)
class Study:
    layers: Layers
    widen: Widen | None
    """None if the toolchain has no way to."""
    pairs: Sequence[Pair] = ()
    """Those of the user's own QDQ model."""

    def nodes_of(self, layer: int) -> list[str]:
        own = self.layers.own_tensors(layer)
        quantizers = (name for pair in self.pairs if pair.tensor in own for name in pair.labels)
        return list(dict.fromkeys([*self.layers.labels([layer]), *quantizers]))


def study_of(
    form: Form, expectation: Expectation, toolchain: Toolchain, has_float_model: bool, notify: Notify
) -> Study | None:
    """None if there is nothing to rank. Raises EvaluationError."""
    model, quantized = form.float_model, expectation.quantized
    if not watched_tensors(model):
        notify("no layer is ranked, as the model has no float output")
        return None
    if quantized:
        is_own = form.model.float_form is not None
        pairs = own_pairs(form.model) if is_own and not has_float_model else matched(quantized, model)
        layers = Layers(model, {pair.tensor: pair.grid for pair in pairs})
        if is_own and not has_float_model:
            notify(
                "the outputs are compared with those of the same model with its activations in float. To see what "
                "its stored weights lost too, give --float-model"
            )
        widen = (
            wideners.in_the_model(layers, pairs) if is_own else wideners.by_options(layers, toolchain, notify)
        )
        study = Study(layers, widen, pairs if is_own else ())
    elif expectation.is_quantized:
        notify("no layer is ranked, as the model is quantized in another form than QDQ")
        return None
    elif expectation.precision == INT8:
        notify(
            "the layers are ranked on a min-max quantization of nnbisect's own, in place of the toolchain's"
        )
        layers = Layers(model, roundings.in_8_bits(model, model.samples[1:] or model.samples))
        study = Study(layers, wideners.by_options(layers, toolchain, notify))
    elif expectation.precision == FLOAT16:
        study = Study(Layers(model, roundings.in_float16(model), out_of_range(model)), None)
    else:
        notify("no layer is ranked, as the toolchain computes in float32. If it does not, give --precision")
        return None
    if not study.layers:
        notify("no layer is ranked, as no rounded tensor was found in the float model's top graph")
    return study if study.layers else None
