"""`--install`: a backend's toolchain from pip, in an environment that is made once and kept."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bisect_nn.errors import InputError
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.environments import NUMPY_1, base_python, environment
from bisect_nn.toolchain.kinds.installation import interpreter_path
from bisect_nn.toolchain.registry.lookup import find_backend


def installations(config: Config, notify: Notify) -> Iterator[Config]:
    """The settings with an interpreter that has the toolchain. The second is for an old release that does not load."""
    backend = find_backend(str(config.backend or "ort"), Path(config.base))
    if not backend.install:
        raise InputError(f"--install: the {backend.name} backend's toolchain does not install with pip.")
    pin = "" if config.install is True else f"=={config.install}"
    wanted = [requirement.replace("{version}", pin) for requirement in backend.install]
    if config.python:
        base = interpreter_path(config.python, config)
    else:
        base = base_python(backend.install_python) if backend.install_python else sys.executable
    for requirements in (wanted, [*wanted, NUMPY_1]):
        yield replace(config, install=False, python=str(environment(requirements, base=base, notify=notify)))
