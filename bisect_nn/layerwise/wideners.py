"""Say which layers are to be in higher precision, in the terms that a toolchain takes."""

import copy
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bisect_nn.graph.candidate import Candidate
from bisect_nn.layerwise.layers import Layers
from bisect_nn.layerwise.qdq import Pair, without_pairs
from bisect_nn.precision.tensors import ranges_of
from bisect_nn.text.files import read_text
from bisect_nn.text.progress import Notify, ignore
from bisect_nn.toolchain.kinds import Toolchain

OVERRIDES = "overrides.json"
_BITS = 16


@dataclass(frozen=True)
class Widened:
    model: Candidate
    options: Mapping[str, str] = field(default_factory=dict)


Widen = Callable[[Collection[int], Candidate, Path], Widened | None]
"""Widens these layers of a form of the model. Any file that an option names is written to the folder."""


def in_the_model(layers: Layers, pairs: Sequence[Pair]) -> Widen:
    """A QDQ model says itself what is quantized."""

    def widen(wide: Collection[int], form: Candidate, _: Path) -> Widened | None:
        tensors = set(layers.wide_tensors(wide))
        model = without_pairs(form, [pair for pair in pairs if pair.tensor in tensors], layers.model)
        return Widened(replace(model, float_form=form.float_form)) if model else None

    return widen


def by_options(layers: Layers, toolchain: Toolchain, notify: Notify = ignore) -> Widen | None:
    """None if the backend has no option that widens."""
    keys = {spec.widens: key for key, spec in toolchain.option_specs.items() if spec.widens}
    model, given = layers.model, toolchain.options
    if not keys:
        return None
    file = given.get(keys.get("encodings", ""))
    # The first run has shown that the user's file is JSON.
    overrides = json.loads(read_text(Path(toolchain.config.path(file)))) if file else {}
    if any(isinstance(table, list) for key, table in overrides.items() if key.endswith("encodings")):
        notify(f"{file} lists its encodings in AIMET's 1.0 format, to which nnbisect cannot add")
        return None
    calibration = model.samples[1:] or model.samples
    ranges = ranges_of(model, list(layers.roundings), calibration) if "encodings" in keys else {}

    def widen(wide: Collection[int], form: Candidate, folder: Path) -> Widened:
        tensors = layers.wide_tensors(wide)
        weights = [name for name in tensors if name in model.index.folded]
        activations = [name for name in tensors if name not in model.index.folded]
        results = [name for name in activations if name not in model.index.inputs]
        # A layer goes by the name of its result.
        owners = (link.owner for link in layers.links if not set(link.tensors).isdisjoint(weights))
        named = (layers.result(owner) for owner in owners)
        lists = {
            "layers": layers.with_constants(wide),
            "activations": results,
            "weights": [name for name in dict.fromkeys(named) if name not in results],
        }
        options = {
            keys[what]: ",".join(filter(None, [given.get(keys[what]), *names]))
            for what, names in lists.items()
            if what in keys and names
        }
        if key := keys.get("encodings"):
            stored = [name for name in weights if name in model.index.constants]
            content = copy.deepcopy(overrides)
            _add_encodings(
                content, "activation_encodings", {name: ranges[name] for name in activations}, False
            )
            _add_encodings(content, "param_encodings", {name: ranges[name] for name in stored}, True)
            (folder / OVERRIDES).write_text(json.dumps(content, indent=1), encoding="utf-8")
            options[key] = str((folder / OVERRIDES).absolute())
        return Widened(form, options)

    return widen


def _add_encodings(
    content: dict[str, Any], section: str, ranges: Mapping[str, tuple[float, float]], symmetric: bool
) -> None:
    """Qualcomm's HTP takes 16-bit weights only on a grid that is symmetric about 0."""
    table = content.setdefault(section, {})
    for name, (low, high) in ranges.items():
        low, high = (min(low, -high), max(-low, high)) if symmetric else (low, high)
        table[name] = [
            {"bitwidth": _BITS, "dtype": "int", "is_symmetric": str(symmetric), "min": low, "max": high}
        ]
