"""Rank layers by what their rounding does to the model's outputs. A layer's own error says little of that."""

from collections.abc import Mapping

from bisect_nn.failure.accuracy import sqnr_of
from bisect_nn.failure.compare import LIMIT_DB
from bisect_nn.layerwise.layers import Layers, Link
from bisect_nn.layerwise.meter import Meter

_GROUP = 8
# The groups that are not looked into make up at most this share of the noise that matters.
_NEGLIGIBLE = 0.05
_RANKED = 16


def noise_by_link(layers: Layers, meter: Meter, noise_that_matters: float) -> dict[Link, float]:
    """The outputs' noise when one link is rounded and nothing else. A quiet group's is shared out evenly.

    These noises about add up. Rounding all but one link would not show them, since any change makes the later
    layers round otherwise, which moves the total by more than most links do.
    """
    groups = [layers.links[at : at + _GROUP] for at in range(0, len(layers.links), _GROUP)]
    noises: dict[Link, float] = {}
    for group in groups:
        together = meter.noise([name for link in group for name in link.tensors])
        is_quiet = together <= _NEGLIGIBLE * noise_that_matters / len(groups)
        noises.update(
            {link: together / len(group) if is_quiet else meter.noise(link.tensors) for link in group}
        )
    return noises


def noise_by_layer(layers: Layers, noises: Mapping[Link, float]) -> list[float]:
    totals = [0.0] * len(layers)
    for link, noise in noises.items():
        totals[link.owner] += noise
    return totals


def ranked(layers: Layers, meter: Meter, noises: Mapping[Link, float]) -> list[tuple[int, float, float]]:
    """The noisiest layers, each with its gain in higher precision and the SQNR that it leaves alone. Best first."""
    totals, every = noise_by_layer(layers, noises), set(layers.rounded_tensors(()))
    noisiest = sorted((at for at in range(len(layers)) if totals[at] > 0), key=lambda at: -totals[at])[
        :_RANKED
    ]
    before, rows = sqnr_of(meter.noise(every, steady=True)), []
    for layer, own in ((layer, layers.own_tensors(layer)) for layer in noisiest):
        if (alone := sqnr_of(meter.noise(own, steady=True))) < LIMIT_DB:
            gain = sqnr_of(meter.noise(every - own, steady=True)) - before
            rows.append((layer, round(gain, 2), round(alone, 2)))
    return sorted(rows, key=lambda row: -row[1])
