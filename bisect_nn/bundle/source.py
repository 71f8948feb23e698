"""A path that may name a model or a bundle."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_nn.bundle.read import Bundle, is_bundle, open_bundle
from bisect_nn.bundle.replay import config_for
from bisect_nn.inputs import InputSpec
from bisect_nn.toolchain.config import Config


@dataclass(frozen=True)
class ModelOrBundle:
    path: Path
    spec: InputSpec
    bundle: Bundle | None = None

    @property
    def passes_needed(self) -> int:
        """How often it must pass. Only a bundle knows how rare its failure is."""
        return self.bundle.passes_needed if self.bundle else 1

    def config(self, given: Config, trust: bool = False) -> Config:
        """The settings to run with: a bundle's own, overridden by those in `given`."""
        return config_for(self.bundle, given, trust) if self.bundle else given


@contextlib.contextmanager
def located(path: Path, spec: InputSpec) -> Iterator[ModelOrBundle]:
    """Open `path` as a model or a bundle. A bundle's own samples are used unless `spec` has some."""
    if not is_bundle(path):
        yield ModelOrBundle(path, spec)
        return
    with open_bundle(path) as bundle:
        data, calibration = spec.data or [bundle.inputs], spec.calibration or bundle.calibration
        yield ModelOrBundle(bundle.model, replace(spec, data=data, calibration=calibration), bundle)
