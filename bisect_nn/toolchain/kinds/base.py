"""What every kind of toolchain offers to the rest of nnbisect."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Protocol

from bisect_nn.failure import Classifier, Observation, Rule
from bisect_nn.failure.compare import Tolerance
from bisect_nn.graph.candidate import Candidate
from bisect_nn.precision.formats import FLOAT32
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.container.image import Container
from bisect_nn.toolchain.kinds.artifact import Artifact
from bisect_nn.toolchain.kinds.packing import Packed, ScriptWriter
from bisect_nn.toolchain.registry.lookup import find_backend
from bisect_nn.toolchain.registry.manifest import Option


class Cancelled(Exception):
    """The run was stopped because its answer is no longer wanted."""


class Start(Enum):
    """How the toolchain is started for a run."""

    COLD = "cold"
    WARM = "warm"
    """As a fork of a warm worker, if the toolchain has one."""
    DEBUG = "under gdb"


class Slot(Protocol):
    """A place where one run at a time happens, such as a sandbox with its device."""

    def observe(
        self, candidate: Candidate | None, timeout: float, start: Start, cancel: threading.Event | None
    ) -> Observation:
        """Run the candidate, or with None only look for the toolchain. Raises Cancelled."""

    def warm_up(self, cancel: threading.Event) -> None:
        """Start its warm worker, if it has one. Raises Cancelled."""
        return

    def close(self) -> None: ...


class Toolchain(ABC):
    name: str
    """A backend's name, `cmd`, `predicate` or `ask`. Bundles store it."""
    rules: Sequence[Rule] = ()
    static_shapes = False
    """True if it needs every tensor's shape declared in the model."""
    built_in = False
    """True if it ships with nnbisect."""
    reports_version = False
    """True if it can be asked for its version without a model."""
    needs_sdk = False
    has_setup = True
    """True if its setup can be broken for every model, so that a failure needs a control run."""
    is_identifiable = True
    """True if its fingerprint tells it from any other, so that its runs may be stored."""
    returns_outputs = False
    """True if, with these settings, it returns the model's outputs even without --compare."""
    can_debug = False
    is_manual = False
    """True if a person gives the verdicts, so that no run is made only to repeat or to polish."""
    forks = False
    """True if runs may be forks of a warm worker."""

    def __init__(self, config: Config) -> None:
        self.config = config
        """The user's settings, with the toolchain's defaults filled in."""
        self.artifact = Artifact(config.expect_file) if config.expect_file else None
        self.precision = config.precision or FLOAT32
        self.option_specs: Mapping[str, Option] = {}
        self.options: Mapping[str, str] = {}
        """The value of each option that was given or has a default."""
        self.environment: Mapping[str, str] = {}
        """The variables that a backend's manifest sets."""
        self.keeps_quantized_in: Path | None = None
        """While this is set, a quantized model that a run hands over is copied to that folder."""

    @property
    def container(self) -> Container | None:
        return None

    @property
    def tolerance(self) -> Tolerance:
        return self.config.tolerance(self.precision)

    @property
    def classifier(self) -> Classifier:
        """It knows the toolchain's rules and the user's settings, and nothing of any model."""
        config = self.config
        return Classifier(
            self.rules,
            match=config.match,
            ignores_child_deaths=config.ignore_child_deaths,
            is_known_to_run=config.cmd is None or config.compares or bool(config.expect_file),
            least_offload=config.least_offload,
        )

    def doubts_about_a_pass(self, passing: Observation) -> Iterator[str]:
        """Why a failure may have gone unseen in this run, in sentences for the user."""
        yield from ()

    @abstractmethod
    def open_slots(self, jobs: int) -> Sequence[Slot]:
        """One for each device, or else up to `jobs`. The caller closes them."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that changes when the toolchain's files, variables or options do."""

    @abstractmethod
    def write_files(self, candidate: Candidate | None, folder: Path, timeout: float) -> None:
        """Write everything that a run of this candidate reads."""

    @abstractmethod
    def pack(self, bundle: Path, script: ScriptWriter) -> Packed | None:
        """Say how to repeat the run whose files are in `bundle`, or None if no script can."""

    def config_for(self, backend: str) -> Config:
        """The settings under which to try the same model on another backend. Raises if there is none such."""
        config, other = self.config, find_backend(backend, Path(self.config.base))
        return Config(
            backend=backend,
            devices=config.devices if other.devices else (),
            compare=config.compares,
            memory=config.memory,
            base=config.base,
            repeat=config.repeat,
            cache_key=config.cache_key,
        )
