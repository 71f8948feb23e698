"""Backend options, filtered and renamed for each candidate."""

import difflib
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bisect_nn.errors import InputError
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.index import label
from bisect_nn.graph.ir.values import Value
from bisect_nn.text.files import read_text
from bisect_nn.text.toml import suggestion
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.registry.manifest import NAMING, Backend, Option

_NEAR_NAME = 0.8


def split_words(text: str, what: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot split {what} into words: {str(error).lower()}.") from None


def anchored(word: str, config: Config) -> str:
    """A word that is the relative path of an existing file, made absolute: the driver runs elsewhere."""
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    looks_like_path = "/" in value or ("." in value.strip(".") and os.path.isfile(config.path(value)))
    return (
        flag + equals + config.path(value) if looks_like_path and os.path.exists(config.path(value)) else word
    )


def checked_options(backend: Backend, config: Config) -> dict[str, str]:
    """Check the user's options, and return them with the defaults filled in."""
    for key, value in config.options.items():
        option = backend.options.get(key)
        if option is None and not backend.passthrough:
            raise InputError(
                f"{backend.name} has no option {key!r}. {suggestion(key, list(backend.options))}"
            )
        if option and option.choices and value not in option.choices:
            raise InputError(f"option {key} takes one of {', '.join(option.choices)}, not {value!r}.")
    defaults = {key: option.default for key, option in backend.options.items() if option.default is not None}
    return {**defaults, **config.options}


def misspelt_options(backend: Backend, config: Config) -> Iterator[str]:
    """A warning for each key that goes to the vendor unchecked, and is near a name that is known."""
    known = [*backend.options, *map(str, backend.vendor_options)]
    for key in config.options:
        # A key may have its owner's name in front, or lack the prefix that the vendor wants.
        bare = key.partition(".")[2]
        if key in known or bare in known:
            continue
        near = [name for name in known if re.split("[.:]", name, maxsplit=1)[1:] == [key]]
        near += difflib.get_close_matches(key.lower(), known, 1, _NEAR_NAME)
        near += difflib.get_close_matches(bare.lower(), known, 1, _NEAR_NAME)
        if near:
            yield f"the option {key!r} is not known, and the toolchain may ignore it. Did you mean {near[0]!r}?"


class Resolver:
    """Turns options as typed into options for one candidate, and writes the files that they need."""

    def __init__(self, candidate: Candidate, config: Config, folder: Path) -> None:
        self._candidate, self._config, self._folder = candidate, config, folder
        self._files = 0

    def resolve(self, specs: Mapping[str, Option], values: Mapping[str, str]) -> dict[str, Any]:
        resolved: dict[str, Any] = {}
        for key, value in values.items():
            option = specs.get(key, Option())
            if option.type == "flags":
                resolved[key] = list(self._flags(split_words(value, f"option {key}"), option.follows))
            elif option.type in NAMING:
                resolved[key] = self._names(option.type, value)
            else:
                resolved[key] = self._argument(option.type, value)
        return resolved

    def _flags(self, words: list[str], follows: Mapping[str, Sequence[str]]) -> Iterator[str]:
        words = words[::-1]
        while words:
            word = words.pop()
            flag, equals, first = word.partition("=")
            if flag not in follows:
                yield anchored(word, self._config)
                continue
            words += [first] if equals else []
            required = [kind for kind in follows[flag] if not kind.endswith("?")]
            if len(words) < len(required):
                raise InputError(f"{flag} takes {len(required)} argument(s).")
            arguments: list[str] = []
            for kind in follows[flag]:
                if kind.endswith("?") and (not words or words[-1].startswith("-")):
                    break
                kind, given = kind.removesuffix("?"), words.pop()
                shape = self._shape(arguments[-1]) if kind == "shape" and arguments else None
                arguments.append(shape or self._argument(kind, given))
            if all(arguments):
                yield from [f"{flag}={arguments[0]}", *arguments[1:]] if equals else [flag, *arguments]

    def _argument(self, kind: str, given: str) -> str:
        if kind in NAMING:
            return ",".join(self._names(kind, given))
        if kind == "graph_tensor":
            return ",".join(self._graph_tensors(given))
        if kind not in ("file", "encodings"):
            return anchored(given, self._config)
        source = Path(self._config.path(given))
        if not source.is_file():
            raise InputError(f"an option names the file {given}, which does not exist.")
        self._files += 1
        target = self._folder / f"option{self._files}{source.suffix if source.suffix[1:].isalnum() else ''}"
        if kind == "file":
            shutil.copyfile(source, target)
        else:
            target.write_text(json.dumps(self._encodings(source), indent=1))
        return target.name

    def _names(self, kind: str, given: str) -> list[str]:
        candidate = self._candidate
        index, renaming = candidate.index, candidate.renaming
        present = {
            "node": lambda: {label(node) for node in walk.all_nodes(candidate.proto)},
            "tensor": lambda: set(walk.defined_in(index.graph)),
            "input": lambda: set(index.inputs),
            "output": lambda: set(index.outputs),
        }[kind]()
        new = {**renaming.tensors, **(renaming.nodes if kind == "node" else {})}
        # A name may hold a comma itself.
        names = [given] if new.get(given, given) in present else [name.strip() for name in given.split(",")]
        return [new.get(name, name) for name in names if new.get(name, name) in present]

    def _graph_tensors(self, given: str) -> list[str]:
        """From `graph:a,b` or `graph a,b`. The graph's name is dropped, since the driver names the graph."""
        names = self._names("tensor", given)
        # A tensor's own name may hold a colon, so the first item has a prefix only if it is no name itself.
        first = given.partition(",")[0]
        if self._names("tensor", first):
            return names
        return [*self._names("tensor", re.split("[: ]", first, maxsplit=1)[-1]), *names]

    def _shape(self, name: str) -> str | None:
        value = self._candidate.samples[0].get(name)
        return ",".join(map(str, value.shape)) if isinstance(value, Value) else None

    def _encodings(self, source: Path) -> dict[str, Any]:
        """AIMET's format: tables keyed by tensor name, or from 1.0 on, lists of entries with a `name`."""
        try:
            content = json.loads(read_text(source))
            tables = {key: table for key, table in content.items() if key.endswith("encodings")}
            present, new = set(walk.defined_in(self._candidate.proto.graph)), self._candidate.renaming.tensors
            for key, table in tables.items():
                named = table.items() if isinstance(table, dict) else [(e["name"], e) for e in table]
                kept = {new.get(name, name): entry for name, entry in named if new.get(name, name) in present}
                tables[key] = kept if isinstance(table, dict) else [{**e, "name": n} for n, e in kept.items()]
        except (ValueError, AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{source} is not a JSON file of quantization overrides: {error}") from None
        return {**{key: content[key] for key in ("version", "quantizer_args") if key in content}, **tables}
