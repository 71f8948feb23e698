"""The user's description of a toolchain and of what counts as its failure."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypedDict

import psutil
from packaging.version import InvalidVersion, Version

from bisect_nn.errors import InputError
from bisect_nn.failure.compare import LIMIT_DB, Tolerance
from bisect_nn.precision.formats import FLOAT32, PRECISIONS, TOLERANCES
from bisect_nn.text.units import parse_duration, parse_size

if TYPE_CHECKING:
    from onnx import ModelProto

Predicate = Callable[["ModelProto"], bool]
"""Returns True when the model shows the failure."""

PathLike = str | os.PathLike[str]

DEFAULT_TIMEOUT = 1800.0
MOST_REPEATS = 1_000_000
_WITH_ASKING = ("ask", "base", "device_wait", "warm")


@dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is the command-line option of the same name.

    The nightly store saves these fields by name. A new field that can change a verdict belongs in `cache_keys.py` too.
    """

    backend: str | Predicate | None = None
    cmd: str | None = None
    python: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    stop_after: str | None = None
    devices: Sequence[str] = ()
    device_wait: float = 120.0
    run_cmd: str | None = None
    container: str | None = None
    sdk: str | None = None
    match: str | None = None
    expect_file: str | None = None
    compare: bool = False
    rtol: float | None = None
    atol: float | None = None
    timeout: float | None = None
    memory: int | None = None
    base: str = field(default_factory=os.getcwd)
    """The folder that relative paths are relative to."""
    repeat: int | None = None
    cache_key: str | None = None
    ignore_child_deaths: bool = False
    require_offload: str | None = None
    min_sqnr: float | None = None
    min_cosine: float | None = None
    precision: str | None = None
    warm: bool = True
    install: bool | str = False
    """True for the latest release, or else a version."""
    produces: str | None = None
    ask: str | None = None
    """The folder in which a person is handed each candidate."""

    def __post_init__(self) -> None:
        if self.cmd is not None:
            given = {
                "--backend": self.backend,
                "--option": self.options,
                "--stop-after": self.stop_after,
                "--device": self.devices,
                "--run-cmd": self.run_cmd,
                "--python": self.python,
                "--sdk": self.sdk,
                "--install": self.install,
            }
            if clash := next((flag for flag, value in given.items() if value), None):
                raise InputError(f"--cmd and {clash} cannot be combined: the command says all that is run.")
        self._check_installing()
        self._check_product()
        self._check_asking()
        if self.least_offload is not None and (self.cmd is not None or callable(self.backend)):
            raise InputError(
                "--require-offload needs a backend, which reports where the nodes run. For a command, give the "
                "words with which it announces a fallback to --match."
            )
        if self.stop_after not in (None, "compile"):
            raise InputError(f"--stop-after takes 'compile', not {self.stop_after!r}.")
        if self.compares and self.stop_after:
            raise InputError("--compare needs outputs, so it cannot be combined with --stop-after.")
        if any(limit is not None and not 0 <= limit < float("inf") for limit in (self.rtol, self.atol)):
            raise InputError("--rtol and --atol take a number that is 0 or more.")
        if self.min_sqnr is not None and not abs(self.min_sqnr) <= LIMIT_DB:
            raise InputError(
                f"--min-sqnr takes decibels up to {LIMIT_DB:g}, such as 30, not {self.min_sqnr}."
            )
        if self.min_cosine is not None and not 0 < self.min_cosine <= 1:
            raise InputError(
                f"--min-cosine takes a number over 0 and up to 1, such as 0.999, not {self.min_cosine}."
            )
        if self.precision not in (None, *PRECISIONS):
            raise InputError(f"--precision takes one of {', '.join(PRECISIONS)}, not {self.precision!r}.")
        if self.repeat is not None and not (type(self.repeat) is int and 1 <= self.repeat <= MOST_REPEATS):
            raise InputError(
                f"--repeat takes a whole number from 1 to {MOST_REPEATS:,}, not {self.repeat!r}."
            )
        for device in self.devices:
            if not re.fullmatch(r"adb|(?:adb|ssh):[^\s-]\S*", device):
                raise InputError(f"--device takes adb, adb:SERIAL or ssh:HOST, not {device!r}.")
        if len(set(self.devices)) < len(self.devices):
            raise InputError("the same --device is given twice, but a device takes one run at a time.")
        try:
            re.compile(self.match or "")
        except re.error as error:
            raise InputError(f"--match {self.match!r} is not a regular expression: {error}.") from None

    def _check_installing(self) -> None:
        if self.install and (self.container or callable(self.backend)):
            raise InputError(
                "--install is for a backend on this machine, and not for a container or a function."
            )
        if isinstance(self.install, str):
            try:
                Version(self.install)
            except InvalidVersion:
                raise InputError(
                    f"--install takes nothing, or a release such as 1.18.1, not {self.install!r}."
                ) from None

    def _check_product(self) -> None:
        if self.produces is None:
            return
        if self.cmd is None:
            raise InputError("--produces names the model that a command writes, so it needs --cmd.")
        if not self.produces or re.search(r"[*?[]", self.produces):
            raise InputError(f"--produces takes the name of one file, not {self.produces!r}.")
        if self.expect_file not in (None, self.produces):
            raise InputError(
                "--produces already expects its file, so it cannot be combined with --expect-file."
            )

    def _check_asking(self) -> None:
        given = (one.name for one in fields(self) if getattr(self, one.name) and one.name not in _WITH_ASKING)
        if self.ask and (clash := next(given, None)):
            flag = {"options": "option", "devices": "device"}.get(clash, clash.replace("_", "-"))
            raise InputError(f"--ask and --{flag} cannot be combined: you run each model, and you judge it.")

    @property
    def compares(self) -> bool:
        limits = self.rtol, self.atol, self.min_sqnr, self.min_cosine
        return self.compare or any(limit is not None for limit in limits)

    def tolerance(self, precision: str) -> Tolerance:
        """What `--compare` asks of outputs that are computed in this precision."""
        (rtol, atol), by_default = TOLERANCES[precision], self.rtol is None and self.atol is None
        is_whole = by_default and (self.min_sqnr, self.min_cosine) != (None, None)
        return Tolerance(
            rtol if self.rtol is None else self.rtol,
            atol if self.atol is None else self.atol,
            allow_strays=by_default and not is_whole and precision != FLOAT32,
            whole_outputs_only=is_whole,
            min_sqnr=self.min_sqnr,
            min_cosine=self.min_cosine,
        )

    def without_comparing(self) -> "Config":
        return replace(self, compare=False, rtol=None, atol=None, min_sqnr=None, min_cosine=None)

    @property
    def least_offload(self) -> float | None:
        """The share of the nodes that --require-offload asks for."""
        if self.require_offload is None:
            return None
        text = str(self.require_offload).strip().lower()
        percent = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", "100%" if text == "all" else text)
        if not (percent and 0 < float(percent[1]) <= 100):
            raise InputError(
                f"--require-offload takes 'all' or a share of the nodes such as 90%, not {self.require_offload!r}."
            )
        return float(Fraction(percent[1]) / 100)

    @property
    def inferences(self) -> int:
        """How many a run makes, unless one of them fails."""
        return self.repeat or 1

    @property
    def full_timeout(self) -> float:
        return self.timeout or DEFAULT_TIMEOUT

    @property
    def memory_cap(self) -> int:
        return self.memory or psutil.virtual_memory().total * 3 // 4

    def path(self, given: str) -> str:
        """Make a path absolute. Links are kept, because a virtual environment's interpreter is one."""
        return os.path.normpath(os.path.join(self.base, os.path.expanduser(given)))


class ToolchainOptions(TypedDict, total=False):
    """The same settings as a user may write them, as keyword arguments of the API or as keys of a suite."""

    cmd: str | None
    python: PathLike | None
    options: Mapping[str, object] | None
    stop_after: str | None
    devices: str | Sequence[str]
    device_wait: float | str | None
    run_cmd: str | None
    container: str | None
    sdk: PathLike | None
    match: str | None
    expect_file: str | None
    compare: bool
    rtol: float | None
    atol: float | None
    timeout: float | str | None
    memory: int | str | None
    repeat: int | None
    cache_key: str | None
    ignore_child_deaths: bool
    require_offload: str | None
    min_sqnr: float | None
    min_cosine: float | None
    precision: str | None
    warm: bool
    install: bool | str
    produces: str | None


def make_config(backend: PathLike | Predicate | None, given: Mapping[str, Any]) -> Config:
    values = {key: value for key, value in given.items() if value is not None}
    converters: dict[str, Any] = {
        "python": os.fspath,
        "sdk": os.fspath,
        "produces": os.fspath,
        "options": _option_texts,
        "devices": one_or_several,
        "device_wait": parse_duration,
        "timeout": parse_duration,
        "memory": parse_size,
    }
    values.update((key, convert(values[key])) for key, convert in converters.items() if key in values)
    return Config(backend=os.fspath(backend) if isinstance(backend, os.PathLike) else backend, **values)


def _option_texts(options: object) -> dict[str, str]:
    if not isinstance(options, Mapping):
        raise InputError(f"options takes a dict, such as {{'key': 'value'}}, not {options!r}.")
    return {str(key): str(value) for key, value in options.items()}


def one_or_several(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | os.PathLike | Mapping) else tuple(given or ())
