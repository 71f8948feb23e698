"""The suite file."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bisect_nn.bundle.read import is_bundle
from bisect_nn.errors import InputError
from bisect_nn.inputs import InputSpec
from bisect_nn.reduction.plan import Plan
from bisect_nn.text.toml import KeyTypes, check_table, key_types, read_toml, suggestion
from bisect_nn.text.units import parse_duration
from bisect_nn.toolchain.config import Config, ToolchainOptions, make_config

_TEXT, _SEVERAL = (str,), (str, list)
_TOP: KeyTypes = {
    "name": _TEXT,
    "reruns": (int,),
    "reduce": (dict,),
    "models": (list,),
    "toolchains": (list,),
}
_REDUCE: KeyTypes = {
    **key_types(Plan, without=["jobs", "also", "all", "include", "refusal"]),
    "budget": (str, int, float),
}
_MODEL: KeyTypes = {
    "path": _TEXT,
    "name": _TEXT,
    "input_shapes": (str, list, dict),
    **dict.fromkeys(("inputs", "calibration", "toolchains"), _SEVERAL),
}
_TOOLCHAIN: KeyTypes = {
    "name": _TEXT,
    "backend": _TEXT,
    **key_types(ToolchainOptions),
    "jobs": (int,),
    "resources": (dict,),
}
_RERUNS, _BUDGET = 2, "1h"


@dataclass(frozen=True)
class ModelEntry:
    name: str
    path: Path
    """A model, or a bundle's folder or zip."""
    shapes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()
    calibration: tuple[Path, ...] = ()
    toolchains: tuple[str, ...] = ()
    """The names of the toolchains that run it. If it is empty, all do."""

    @property
    def spec(self) -> InputSpec:
        return InputSpec(self.shapes, self.inputs, self.calibration)


@dataclass(frozen=True)
class ToolchainEntry:
    name: str
    config: Config
    jobs: int | None = None
    """At most this many runs at once on this machine."""
    resources: Mapping[str, float] = field(default_factory=dict)
    """The resources of a cluster worker that one run holds."""

    def runs(self, model: ModelEntry) -> bool:
        return not model.toolchains or self.name in model.toolchains


@dataclass(frozen=True)
class Suite:
    name: str
    models: Sequence[ModelEntry]
    toolchains: Sequence[ToolchainEntry]
    reruns: int
    plan: Plan
    """Its budget is for all of a night's reductions together."""


def read_suite(path: Path, output: Path | None = None) -> Suite:
    """Read a suite. Globs skip `output`, or each run would take the last one's repros for models."""
    table = _checked(read_toml(path), _TOP, str(path))
    base = Path(os.path.abspath(path.parent))
    for key in ("models", "toolchains"):
        if not table.get(key):
            raise InputError(f"{path} has no [[{key}]]. A suite needs at least one.")
    if table.get("reruns", _RERUNS) < 1:
        raise InputError(f"{path}: 'reruns' must be 1 or more, as a change is believed only when it repeats.")
    toolchains: dict[str, ToolchainEntry] = {}
    for number, entry in enumerate(table["toolchains"], 1):
        toolchain = _toolchain(entry, base, f"{path}: [[toolchains]] {number}")
        if toolchains.setdefault(toolchain.name, toolchain) is not toolchain:
            raise InputError(f"{path}: two toolchains are named {toolchain.name!r}.")
    found = [
        pair
        for number, entry in enumerate(table["models"], 1)
        for pair in _models(entry, base, output, list(toolchains), f"{path}: [[models]] {number}")
    ]
    return Suite(
        table.get("name") or path.stem,
        _distinct(found, path),
        list(toolchains.values()),
        table.get("reruns", _RERUNS),
        _plan(table.get("reduce", {}), f"{path}: [reduce]"),
    )


def _checked(table: object, types: KeyTypes, where: str, required: str = "") -> dict[str, Any]:
    checked = check_table(table, types, where)
    for key, value in checked.items():
        # Python counts a bool as an int, so the check of types lets it through.
        if isinstance(value, bool) and bool not in types[key]:
            raise InputError(f"{where}: {key!r} cannot be true or false.")
        if isinstance(value, str) and not value.strip():
            raise InputError(f"{where}: {key!r} is empty. Give it a value, or leave it out.")
        if isinstance(value, str) and "\0" in value:
            raise InputError(f"{where}: {key!r} holds a NUL character.")
    if required and required not in checked:
        raise InputError(f"{where} needs a {required!r}.")
    return checked


def _texts(table: Mapping[str, Any], key: str, where: str) -> tuple[str, ...]:
    given = table.get(key, [])
    items = [given] if isinstance(given, str) else given
    if not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise InputError(f"{where}: {key!r} must be a string or a list of strings, not {given!r}.")
    return tuple(items)


def _plan(table: object, where: str) -> Plan:
    given = _checked(table, _REDUCE, where)
    try:
        return Plan(**{**given, "budget": parse_duration(given.get("budget", _BUDGET))})
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _toolchain(table: object, base: Path, where: str) -> ToolchainEntry:
    given = dict(_checked(table, _TOOLCHAIN, where, required="name"))
    name, jobs, resources = given.pop("name"), given.pop("jobs", None), given.pop("resources", {})
    if jobs is not None and jobs < 1:
        raise InputError(f"{where}: 'jobs' must be 1 or more.")
    for key, amount in resources.items():
        if type(amount) not in (int, float) or not 0 < amount < 1e9:
            raise InputError(f"{where}: the resource {key!r} must be a number above 0, not {amount!r}.")
    options = {}
    for key, value in given.get("options", {}).items():
        if not isinstance(value, str | int | float):
            raise InputError(f"{where}: the option {key!r} must be a string or a number, not {value!r}.")
        options[key] = str(value).lower() if isinstance(value, bool) else value
    given.update(options=options, devices=_texts(given, "devices", where), base=str(base))
    backend = given.pop("backend", None if "cmd" in given else "ort")
    try:
        return ToolchainEntry(name, make_config(backend, given), jobs, resources)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _models(
    table: object, base: Path, output: Path | None, toolchains: list[str], where: str
) -> Iterator[tuple[ModelEntry, bool]]:
    """The entry's models, each with True if the entry names its file and False if a glob matched it."""
    given = _checked(table, _MODEL, where, required="path")
    only = _texts(given, "toolchains", where)
    if unknown := next((name for name in only if name not in toolchains), None):
        raise InputError(f"{where}: there is no toolchain {unknown!r}. {suggestion(unknown, toolchains)}")
    data = {}
    for key in ("inputs", "calibration"):
        data[key] = tuple(_anchored(base, text) for text in _texts(given, key, where))
        if missing := next((path for path in data[key] if not os.path.exists(path)), None):
            raise InputError(f"{where}: {key!r} names {missing}, which does not exist.")
    outright = os.path.lexists(_anchored(base, given["path"]))
    paths = [_anchored(base, given["path"])] if outright else _matches(base, given["path"], output, where)
    if outright and os.path.isdir(paths[0]) and not is_bundle(paths[0]):
        pattern = os.path.join(given["path"], "*.onnx")
        raise InputError(f"{where}: {given['path']!r} is a folder but not a bundle. Write {pattern!r}.")
    if "name" in given and len(paths) > 1:
        raise InputError(f"{where}: 'name' is for one model, but {given['path']!r} matches {len(paths)}.")
    common = ModelEntry("", base, _shapes(given, where), data["inputs"], data["calibration"], only)
    for path in paths:
        shown = path if os.path.isabs(given["path"]) else os.path.relpath(path, base)
        name = given.get("name") or os.fsencode(shown).decode(errors="backslashreplace")
        yield replace(common, name=name, path=path), outright


def _anchored(base: Path, text: str) -> Path:
    return Path(os.path.normpath(base / os.path.expanduser(text)))


def _matches(base: Path, pattern: str, output: Path | None, where: str) -> list[Path]:
    found = glob.glob(os.path.expanduser(pattern), root_dir=base, recursive=True)
    ours = output.resolve() if output else None
    paths = sorted(
        path
        for path in {Path(os.path.normpath(base / name)) for name in found}
        if not (ours and Path(os.path.realpath(path)).is_relative_to(ours))
        and (not path.is_dir() or is_bundle(path))
    )
    if not paths:
        hint = " Write paths with forward slashes." if "\\" in pattern else ""
        raise InputError(f"{where}: {pattern!r} matches no model in {base}.{hint}")
    return paths


def _shapes(table: Mapping[str, Any], where: str) -> tuple[str, ...]:
    if not isinstance(shapes := table.get("input_shapes"), dict):
        return _texts(table, "input_shapes", where)
    for name, shape in shapes.items():
        if not (isinstance(shape, str) or (isinstance(shape, list) and all(type(n) is int for n in shape))):
            raise InputError(
                f"{where}: the shape of {name!r} must be like [1, 3, 224, 224], not {shape!r}. "
                "Put an input's name in quotes if it has a dot."
            )
    return tuple(f"{name}:{shape}" for name, shape in shapes.items())


def _distinct(found: Sequence[tuple[ModelEntry, bool]], path: Path) -> list[ModelEntry]:
    """An entry for one file overrides a glob, so that one model of many can have its own shapes."""
    named = {model.path for model, outright in found if outright}
    models: dict[str, ModelEntry] = {}
    for model, outright in found:
        if (outright or model.path not in named) and models.setdefault(model.name, model) != model:
            raise InputError(
                f"{path}: {model.name!r} is listed twice with different settings. Give each its own 'name'."
            )
    return list(models.values())
