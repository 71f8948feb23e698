"""`steps.json`: the steps of a fix, and the settings with which they were proved."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisect_nn.errors import InputError
from bisect_nn.inputs import InputSpec
from bisect_nn.repair.remedies import can_make
from bisect_nn.repair.selection import Nodes
from bisect_nn.repair.step import Step
from bisect_nn.text.files import read_text
from bisect_nn.toolchain.config import Config

RECIPE, FORMAT = "steps.json", 1


@dataclass(frozen=True)
class Recipe:
    steps: Sequence[Step]
    config: Config | None
    """None if the toolchain was a Python function."""
    spec: InputSpec
    """Samples that were given as arrays are left out."""

    def text(self) -> str:
        def files(sources: Sequence[object]) -> list[str]:
            return [os.path.abspath(one) for one in sources if isinstance(one, str | os.PathLike)]

        config = None if self.config and callable(self.config.backend) else self.config
        content = {
            "format": FORMAT,
            "steps": [dataclasses.asdict(step) for step in self.steps],
            "toolchain": dataclasses.asdict(config) if config else None,
            "input_shapes": list(self.spec.shapes),
            "inputs": files(self.spec.data),
            "calibration": files(self.spec.calibration),
        }
        return json.dumps(content, indent=1) + "\n"

    def config_with(self, given: Config) -> Config:
        """A backend or a command that is given takes the place of all stored settings. Any other takes its own."""
        if given.backend is not None or given.cmd is not None or self.config is None:
            return given
        default = Config(base=given.base)
        names = (field.name for field in dataclasses.fields(Config))
        changed = {
            name: getattr(given, name) for name in names if getattr(given, name) != getattr(default, name)
        }
        changed |= {
            name: given.path(path) for name in ("python", "sdk") if "/" in (path := changed.get(name, ""))
        }
        return replace(self.config, **{**changed, "options": {**self.config.options, **given.options}})

    def spec_with(self, given: InputSpec) -> InputSpec:
        if given.shapes or given.data:
            return replace(given, calibration=given.calibration or self.spec.calibration)
        return replace(self.spec, calibration=given.calibration or self.spec.calibration)


def read_recipe(place: Path) -> Recipe:
    """`place` is the file, its folder, or the output folder above that."""
    options = (place, place / RECIPE, place / "fixed" / RECIPE)
    if (path := next((one for one in options if one.is_file()), None)) is None:
        raise InputError(
            f"--apply: {place} has no {RECIPE}. Name the `fixed` folder that `nnbisect fix` wrote."
        )
    try:
        content = json.loads(read_text(path))
        if content["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer nnbisect. Upgrade to apply it.")
        config = content["toolchain"] and Config(
            **{**content["toolchain"], "devices": tuple(content["toolchain"]["devices"])}
        )
        spec = InputSpec(*(_texts(content[key]) for key in ("input_shapes", "inputs", "calibration")))
        return Recipe([_step(entry) for entry in content["steps"]], config or None, spec)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__}: {error}). Run `nnbisect fix` again."
        ) from None


def _texts(items: Any) -> tuple[str, ...]:
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise TypeError(f"{items!r} is not a list of texts")
    return tuple(items)


def _step(entry: Mapping[str, Any]) -> Step:
    nodes = [Nodes(str(one["kind"]), _texts(one["forms"]), _texts(one["names"])) for one in entry["nodes"]]
    tables = {key: {str(k): str(v) for k, v in entry[key].items()} for key in ("options", "files")}
    step = Step(**{**entry, **tables, "how": _texts(entry["how"]), "nodes": nodes})
    _texts([step.kind, step.change, step.cost, step.cause])
    if not can_make(step):
        raise ValueError(f"this release has no step {' '.join([step.kind, *step.how])!r}")
    return step
