"""How far a reduction should go, and what it should write."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bisect_nn.errors import InputError
from bisect_nn.failure.offload import Refusal

LEAST_RUNS = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Each field is the command-line option of the same name."""

    max_runs: int | None = None
    budget: float | None = None
    jobs: int = 1
    keep_weights: bool = False
    keep_names: bool = False
    backtrace: bool = True
    explain: bool = True
    workaround: bool = True
    also: Sequence[str] = ()
    all: bool = False
    include: Sequence[Path] = ()
    refusal: Refusal | None = None
    """The one CPU fallback to reduce. This is no option: a nightly run sets it to what is new that night."""

    def __post_init__(self) -> None:
        if self.max_runs is not None and self.max_runs < LEAST_RUNS:
            raise InputError(
                f"--max-runs must be {LEAST_RUNS} or more: the original, a scrubbed model and a check."
            )
        if self.jobs < 1:
            raise InputError("-j must be 1 or more.")
        for path in self.include:
            if not path.is_file():
                raise InputError(f"--include: {path} is not a file.")
        if len({path.name for path in self.include}) < len(self.include):
            raise InputError("--include names two files that are called the same.")
