"""Find a backend by its name or its folder."""

from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from bisect_nn.errors import InputError
from bisect_nn.text.toml import suggestion
from bisect_nn.toolchain.registry.manifest import BUILT_IN, MANIFEST, Backend, read_manifest

_GROUP = "nnbisect.backends"


@cache
def built_in_backends() -> dict[str, Backend]:
    found = (
        backend for path in sorted(BUILT_IN.glob(f"*/{MANIFEST}")) for backend in read_manifest(path.parent)
    )
    return {backend.name: backend for backend in found}


def packaged_names() -> list[str]:
    """The backends that installed packages offer. One cannot take a built-in backend's name."""
    return sorted(entry_points(group=_GROUP).names - set(built_in_backends()))


def packaged_backend(name: str) -> Backend:
    """Its entry point names the package whose folder has the manifest. None of its code is imported."""
    entry = entry_points(group=_GROUP)[name]
    top, *inner = entry.module.split(".")
    places = spec.submodule_search_locations or () if (spec := find_spec(top)) else ()
    for folder in (Path(place, *inner) for place in places):
        if (folder / MANIFEST).is_file():
            for backend in (one for one in read_manifest(folder.resolve()) if one.name == name):
                return backend
    raise InputError(
        f"an installed package offers the backend {name!r}, but {entry.module} has no {MANIFEST} with that name."
    )


def find_backend(spec: str, base: Path) -> Backend:
    """Find a backend by a built-in name, a folder, `FOLDER:NAME`, or the name under which a package offers it."""
    if spec in built_in_backends():
        return built_in_backends()[spec]
    folder, name = base / Path(spec).expanduser(), ""
    if not (folder / MANIFEST).is_file() and spec in packaged_names():
        return packaged_backend(spec)
    if not folder.is_dir() and ":" in spec:
        given, _, name = spec.rpartition(":")
        folder = base / Path(given).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"no backend or folder is called {spec!r}. {suggestion(spec, [*built_in_backends(), *packaged_names()])}"
        )
    backends = {backend.name: backend for backend in read_manifest(folder.resolve())}
    if not name and len(backends) == 1:
        return next(iter(backends.values()))
    if name not in backends:
        raise InputError(f"{folder} has the names {', '.join(backends)}. Choose one as {folder}:NAME.")
    return backends[name]
