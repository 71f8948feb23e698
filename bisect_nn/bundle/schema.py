"""The schema of report.json. The other reports are rendered from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bisect_nn.bundle.explanation import Explanation
from bisect_nn.failure import Signature
from bisect_nn.failure.accuracy import Accuracy, Fault
from bisect_nn.failure.compare import Tolerance

FORMAT = 1
REPORT = "report.json"


@dataclass(frozen=True)
class FailureFacts:
    summary: str
    signature: Signature
    evidence: str
    backtrace: Sequence[str]
    reproduced: int
    attempts: int
    reason: str = ""
    """The innermost cause in the toolchain's own words."""
    cause: Fault | None = None
    """For wrong numbers, whose fault they are."""
    why: str = ""
    """What shows that."""
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolchainFacts:
    backend: str
    """A backend's name, `cmd`, `predicate` or `ask`."""
    built_in: bool
    version: str
    commands: Sequence[str]
    """The commands that the toolchain ran, quoted for a shell."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The backend's options as the driver got them for this model."""
    stages: Sequence[str] = ()
    """The stages that the failing run began."""
    device: str = ""
    """`adb` or `ssh`. The device's address is left out."""
    container: bool = False
    offloaded: Sequence[int] | None = None


@dataclass(frozen=True)
class Judging:
    """The settings that decide whether a replay fails."""

    stop_after: str | None = None
    match: str | None = None
    expect_file: str | None = None
    tolerances: Sequence[float] | None = None
    timeout: float | None = None
    memory: int | None = None
    repeat: int | None = None
    ignore_child_deaths: bool = False
    require_offload: str | None = None
    allow_strays: bool = False
    whole_outputs_only: bool = False
    min_sqnr: float | None = None
    min_cosine: float | None = None
    precision: str | None = None
    """The precision, if the user stated it."""
    produces: str | None = None

    @property
    def tolerance(self) -> Tolerance | None:
        if self.tolerances is None:
            return None
        rtol, atol = self.tolerances
        return Tolerance(
            rtol, atol, self.allow_strays, self.whole_outputs_only, self.min_sqnr, self.min_cosine
        )


@dataclass(frozen=True)
class ModelFacts:
    nodes: int
    bytes: int
    op_types: Sequence[str]
    ir_version: int
    opsets: Mapping[str, int]
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    checker: str
    """Empty if onnx.checker accepts the model, and else its complaint."""
    text: str


@dataclass(frozen=True)
class VendorFacts:
    """What the backend adds for the toolchain's vendor."""

    script: str = ""
    """The name of the plain script. It has been run, and showed the same failure."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The toolchain's own products, such as the quantized model, and what each is."""
    notes: Sequence[str] = ()
    """Why a script or a product is missing."""


@dataclass(frozen=True)
class Report:
    """The content of report.json."""

    nnbisect: str
    failure: FailureFacts
    toolchain: ToolchainFacts
    judging: Judging
    model: ModelFacts
    host: str
    original_nodes: int
    original_valid: bool
    minimal: bool
    runs: int
    kept: Sequence[str]
    """All of the user's names and values that the bundle holds."""
    warnings: Sequence[str]
    variables: Mapping[str, str]
    """What repro.sh reads from the environment, and what each is for."""
    explanation: Explanation
    format: int = FORMAT
    for_vendor: VendorFacts = field(default_factory=VendorFacts)
    shows_command: bool = False
    """True if the bundle has the user's own command or options, with paths and secrets taken out."""
    safe_to_post: bool = True
    why_not_safe: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    """What makes the bundle safe to post."""
