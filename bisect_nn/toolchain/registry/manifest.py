"""A backend's manifest, backend.toml."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from bisect_nn.errors import InputError
from bisect_nn.failure.rules import Rule, RuleKind
from bisect_nn.precision.formats import TOLERANCES
from bisect_nn.text.toml import check_table, key_types, read_toml, suggestion
from bisect_nn.toolchain.registry.data_files import data_files, may_be_posted

MANIFEST = "backend.toml"
_PACKAGE = Path(__file__).parents[2]
# The backends are inside the package when it is installed from a wheel, and beside it in a checkout.
BUILT_IN = _PACKAGE / "backends" if (_PACKAGE / "backends").is_dir() else _PACKAGE.parent / "backends"
SHARED = BUILT_IN / "_shared"

NAMING = ("node", "tensor", "input", "output")
_TYPES = ("text", "file", "encodings", "flags", *NAMING)
_WIDENS = {"layers": "node", "activations": "tensor", "weights": "tensor", "encodings": "encodings"}
"""What an option can put in higher precision, and the type that it must have for that."""


@dataclass(frozen=True)
class Option:
    help: str = ""
    default: str | None = None
    type: str = "text"
    choices: Sequence[str] = ()
    follows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    workarounds: Sequence[str] = ()
    deny_list: bool = False
    precisions: Mapping[str, str] = field(default_factory=dict)
    widens: str = ""


@dataclass(frozen=True)
class Backend:
    """One name of a manifest. docs/writing-a-backend.md describes the fields."""

    name: str
    folder: Path
    summary: str = ""
    tested_against: str = ""
    driver: str = "driver.py"
    precision: str = "float32"
    static_shapes: bool = False
    devices: bool = False
    default_device: str = ""
    run_cmd: bool = False
    passthrough: bool = False
    sdk_variables: Sequence[str] = ()
    rules: Sequence[Rule] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Option] = field(default_factory=dict)
    data: Sequence[str] = ()
    vendor_options: Sequence[str] = ()
    warm: bool = False
    install: Sequence[str] = ()
    install_python: str = ""

    @property
    def built_in(self) -> bool:
        return self.folder.parent == BUILT_IN

    def own_files(self) -> dict[str, Path]:
        """The manifest, the Python files and the data files of the backend's folder, by their paths in it."""
        return {**self.data_files(), **self._code()}

    def data_files(self) -> dict[str, Path]:
        code = self._code()
        found = data_files(self.folder, code.values(), self.data)
        return {place: path for place, path in found.items() if place not in code}

    def withheld(self) -> list[str]:
        """The data files that do not go into a bundle."""
        return sorted(
            place for place in self.data_files() if not may_be_posted(self.folder, place, self.data)
        )

    def _code(self) -> dict[str, Path]:
        packages = [path.parent for path in self.folder.glob("*/__init__.py")]
        inner = [path for package in packages for path in package.rglob("*.py")]
        paths = self.folder / MANIFEST, *self.folder.glob("*.py"), *inner
        return {str(path.relative_to(self.folder)): path for path in paths}

    def files(self) -> dict[str, Path]:
        """All that the driver needs, driverkit included, by its place beside the driver in a bundle."""
        kit = {str(path.relative_to(SHARED)): path for path in (SHARED / "driverkit").rglob("*.py")}
        files = {**self.own_files(), **kit}
        unused = () if self.devices else ("driverkit/device",)
        places = sorted(files.keys() - set(self.withheld()))
        return {place: files[place] for place in places if not place.startswith(unused)}


_OPTION_KEYS = key_types(Option)
_RULE_KEYS = key_types(Rule, without=["yields_to_crash"])
# Released manifests may list their `stages`. Nothing needs that, since a driver reports each as it begins.
_KEYS = {**key_types(Backend, without=["name", "folder"]), "stages": (list,)}


def read_manifest(folder: Path) -> list[Backend]:
    path = folder / MANIFEST
    common = check_table(read_toml(path), {**_KEYS, "names": (dict,)}, str(path))
    names = common.pop("names", None)
    if not names:
        raise InputError(f"{path} needs a [names.NAME] table.")
    return [
        _backend(name, folder, _merged(common, check_table(own, _KEYS, f"{path} [names.{name}]")))
        for name, own in names.items()
    ]


def _merged(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    merged = {**common, **own}
    merged.pop("stages", None)
    for key in ("settings", "environment", "options"):
        merged[key] = {**common.get(key, {}), **own.get(key, {})}
    merged["rules"] = [*own.get("rules", []), *common.get("rules", [])]
    return merged


def _backend(name: str, folder: Path, table: dict[str, Any]) -> Backend:
    where = str(folder / MANIFEST)
    options = {
        key: Option(**check_table(spec, _OPTION_KEYS, f"{where} [options.{key}]"))
        for key, spec in table["options"].items()
    }
    for option in options.values():
        _one_of(option.type, _TYPES, f"{where}: option type")
        for precision in option.precisions.values():
            _one_of(str(precision), list(TOLERANCES), f"{where}: precision")
        if option.widens:
            _one_of(option.widens, list(_WIDENS), f"{where}: widens")
            if option.type != _WIDENS[option.widens]:
                raise InputError(
                    f"{where}: an option that widens {option.widens} has type {_WIDENS[option.widens]!r}."
                )
    rules = [_rule(check_table(rule, _RULE_KEYS, f"{where} [[rules]]"), where) for rule in table["rules"]]
    environment = {key: str(value) for key, value in table["environment"].items()}
    backend = Backend(
        name, folder, **{**table, "options": options, "rules": rules, "environment": environment}
    )
    _one_of(backend.precision, list(TOLERANCES), f"{where}: precision")
    for pattern in backend.data:
        parts = Path(pattern).parts if isinstance(pattern, str) else ()
        if not parts or parts[0] == "/" or ".." in parts or any("**" in p and p != "**" for p in parts):
            raise InputError(f"{where}: data takes globs of files inside the folder, not {pattern!r}.")
    for requirement in backend.install:
        try:
            Requirement(requirement.replace("{version}", ""))
        except (InvalidRequirement, AttributeError):
            raise InputError(
                f"{where}: install takes requirements such as 'npu{{version}}', not {requirement!r}."
            ) from None
    if not (folder / backend.driver).is_file():
        raise InputError(f"{where}: the driver {backend.driver!r} is not in that folder.")
    return backend


def _rule(table: dict[str, Any], where: str) -> Rule:
    _one_of(table.get("kind", ""), [kind.value for kind in RuleKind], f"{where}: rule kind")
    try:
        re.compile(table["pattern"])
    except (KeyError, re.error) as error:
        raise InputError(f"{where}: a rule needs a valid pattern ({error}).") from None
    return Rule(**{**table, "kind": RuleKind(table["kind"])})


def _one_of(word: str, known: Sequence[str], what: str) -> None:
    if word not in known:
        raise InputError(f"{what} {word!r} is unknown. {suggestion(word, list(known))}")
