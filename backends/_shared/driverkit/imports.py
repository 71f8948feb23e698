"""Importing a vendor's package, which the chosen interpreter may lack."""

import contextlib
import sys
from typing import Iterator

from driverkit.stops import SetupError

OWN_PROGRAMS = (
    "import os, sys",
    "os.environ['PATH'] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get('PATH', '')",
)
"""Lines for `Steps` that put the programs of the interpreter's own environment on PATH."""


@contextlib.contextmanager
def importing(package: str, advice: str) -> Iterator[None]:
    """Turn an ImportError inside the block into a setup error that names the interpreter and gives `advice`."""
    try:
        yield
    except ImportError as error:
        raise SetupError(
            "{} cannot import {} ({}). {}".format(sys.executable, package, error, advice), missing=True
        ) from error


def pip_advice(requirements: str, note: str = "") -> str:
    """Advice on installing a package. `note` says which Python versions it needs, if that is limited."""
    where = " ({})".format(note) if note else ""
    return "Run `pip install {}` there{}, or name another interpreter with --python.".format(
        requirements, where
    )


def installed(package: str, *modules: str, note: str = "") -> str:
    """Import these modules, and return the name and version of the pip package that has them."""
    with importing(modules[0], pip_advice(package, note)):
        from importlib import import_module, metadata

        for module in modules:
            import_module(module)
        name = package.split()[0]
        return "{} {}".format(name, metadata.version(name))
