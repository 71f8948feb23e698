"""The last check before the zip is written: search every file for what is known to be private.

Each writer redacts its own text. This does not rely on that, and also reads the files that are copied in as they are.
"""

import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bisect_nn.bundle.repro import Repro
from bisect_nn.failure.masking import find_names
from bisect_nn.failure.redact import Redactor
from bisect_nn.failure.redact.everyday import is_everyday
from bisect_nn.failure.redact.known_words import SECRET
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir import constants
from bisect_nn.graph.ir.values import Array, flatten

_TEXT = re.compile(rb"[^\x00-\x1f]{3,}")
_LETTERS = re.compile(r"[^\W\d_]+")
_KINDS = {
    "path": "the path",
    "user": "the user name",
    "host": "the host name",
    "device": "the device",
    "value": "the environment's value",
}
_A_SECRET = "a secret of the environment or the command"
# A model or a sample beyond this size is nearly all tensor data, which the scrubber has made.
_LARGEST_MODEL = 8 << 20
_MOST_TENSORS, _LARGEST_TENSOR, _HEAD = 2000, 1 << 20, 4


@dataclass(frozen=True)
class Finding:
    what: str
    files: tuple[str, ...]

    @property
    def is_secret(self) -> bool:
        return self.what == _A_SECRET

    def __str__(self) -> str:
        return f"{self.what}, in {', '.join(self.files)}"


def audit(
    bundle: Path, repro: Repro, redact: Redactor, declared: Iterable[str], public: Collection[str]
) -> list[Finding]:
    """What the bundle holds of the user's, beyond what the `declared` lines already say.

    The `public` files are nnbisect's own.
    """
    said = "\n".join(declared)
    renamed = set(repro.model.renaming.others)
    names = [
        name for name in repro.removed_names | renamed if not is_everyday(name) and repr(name) not in said
    ]
    heads = {} if repro.kept_values or repro.unscrubbed_by else _heads_of_tensors(repro.original)
    found: dict[str, list[str]] = {}
    for place, content in _contents(bundle, public):
        text = b"\n".join([place.encode(), *_TEXT.findall(content)]).decode(errors="replace")
        values = (what for head, what in heads.items() if head in content)
        for what in dict.fromkeys((*_private_text(text, redact, names), *values)):
            found.setdefault(what, []).append(place)
    return [Finding(what, tuple(files)) for what, files in found.items()]


def _private_text(text: str, redact: Redactor, names: Iterable[str]) -> Iterator[str]:
    yield from (f"the name {name!r}" for name in _among(names, text))
    for word, kind in list(redact.findings(text.encode())):
        yield _A_SECRET if kind == SECRET else f"{_KINDS[kind]} {word!r}"
        text = text.replace(word, " ")
    # A package's name is public, even where the user's folder is called after it.
    folders = (name for name in _among(redact.folder_names, text) if f"<path>/{name}/" not in text)
    yield from (f"the folder name {name!r}" for name in folders)


def _contents(bundle: Path, public: Collection[str]) -> Iterator[tuple[str, bytes]]:
    for path in sorted(filter(Path.is_file, bundle.rglob("*"))):
        place = str(path.relative_to(bundle))
        is_data = path.suffix in (".onnx", ".data", ".npz", ".raw") and not place.startswith(
            ("include/", "driver/")
        )
        if place in public or (is_data and path.stat().st_size > _LARGEST_MODEL):
            continue
        if path.suffix == ".npz" and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield (
                    place,
                    b"\n".join(name.encode() + b"\n" + archive.read(name) for name in archive.namelist()),
                )
        else:
            yield place, path.read_bytes()


def _among(names: Iterable[str], text: str) -> Iterator[str]:
    """The names that stand in the text. A model has too many to search for each."""
    words = set(_LETTERS.findall(text))
    likely = (name for name in names if words.issuperset(_LETTERS.findall(name)))
    return (name for name, _ in find_names(text, likely))


def _heads_of_tensors(original: Candidate) -> Mapping[bytes, str]:
    """The first bytes of the original's weights and inputs, where those could not be there by chance."""
    index, weights = original.index, original.workspace.weights
    stubs = ((name, constants.constant_stub(index, name)) for name in sorted(index.constants))
    small = [name for name, stub in stubs if stub and stub.size <= _LARGEST_TENSOR][:_MOST_TENSORS]
    sources = (
        (
            "values of the original's weights",
            (constants.constant_value(index, name, weights) for name in small),
        ),
        ("values of the original's inputs", (value for _, value in flatten(original.samples[0]))),
    )
    return {
        head.tobytes(): what
        for what, values in sources
        for value in values
        if value and value.dtype.kind == "f" and _is_telling(head := value.array().flat[:_HEAD])
    }


def _is_telling(head: Array) -> bool:
    """Synthetic values, and sizes and scales, are round numbers or repeat."""
    scaled = head.astype(np.float64) * 1024
    return len(np.unique(head)) == _HEAD and bool(np.isfinite(scaled).all() and (scaled % 1).any())
