"""Open a bundle, which may be someone else's."""

import contextlib
import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from bisect_nn.bundle.schema import FORMAT, REPORT, Judging
from bisect_nn.errors import InputError
from bisect_nn.failure import Kind, Signature
from bisect_nn.failure.rates import passes_needed
from bisect_nn.graph import limits
from bisect_nn.toolchain.files import INPUTS, MODEL

_MAX_MEMBERS = 10_000
_MAX_REPORT_BYTES = 64 << 20


@dataclass(frozen=True)
class Bundle:
    folder: Path
    backend: str
    built_in: bool
    options: Mapping[str, Any]
    judging: Judging
    signature: Signature
    summary: str
    evidence: str
    passes_needed: int
    """How often the model must pass to show that the failure is gone."""

    @property
    def model(self) -> Path:
        return self.folder / MODEL

    @property
    def inputs(self) -> Path:
        return self.folder / INPUTS

    @property
    def calibration(self) -> list[Path]:
        return sorted(self.folder.glob("calibration*.npz"), key=lambda path: (len(path.name), path.name))


def is_bundle(path: Path) -> bool:
    return _folder_in(path) is not None if path.is_dir() else path.suffix == ".zip"


@contextlib.contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Open a bundle's folder, an output folder that holds one, or a zip."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    with contextlib.ExitStack() as stack:
        root = path
        if not path.is_dir():
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nnb-")))
            _unpack(path, root)
        if (folder := _folder_in(root)) is None:
            raise InputError(f"{path} is not a repro bundle: it has no {REPORT}.")
        yield _read(folder, path)


def _folder_in(root: Path) -> Path | None:
    reports = (root / REPORT, root / "repro" / REPORT, *sorted(root.glob(f"*/{REPORT}")))
    return next((report.parent for report in reports if report.is_file()), None)


def _unpack(path: Path, root: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > _MAX_MEMBERS or sum(m.file_size for m in members) > limits.MAX_BUNDLE_BYTES:
                limit = f"{_MAX_MEMBERS:,} files or {limits.MAX_BUNDLE_BYTES >> 30} GiB"
                raise InputError(f"{path} unpacks to more than the limit of {limit}.")
            for member in members:
                name = PurePosixPath(member.filename)
                if name.is_absolute() or ".." in name.parts:
                    raise InputError(f"{path} holds a file outside its own folder: {member.filename!r}.")
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (root / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
                (root / name).chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError) as error:
        raise InputError(f"{path} is not a repro bundle that can be unpacked: {error}") from None


def _read(folder: Path, given: Path) -> Bundle:
    try:
        with (folder / REPORT).open("rb") as file:
            report = json.loads(file.read(_MAX_REPORT_BYTES))
        if report["format"] > FORMAT:
            raise InputError(
                f"{given} has format {report['format']}, from a newer nnbisect. Upgrade to open it."
            )
        signature, toolchain = report["failure"]["signature"], report["toolchain"]
        if isinstance(kind := signature["kind"], str) and kind and kind not in tuple(Kind):
            raise InputError(
                f"{given} reports the failure {kind[:80]!r}, a kind from a newer nnbisect. Upgrade to open it."
            )
        return Bundle(
            folder,
            str(toolchain["backend"]),
            bool(toolchain["built_in"]),
            dict(toolchain["options"]),
            _judging(report["judging"]),
            Signature.from_json(signature),
            str(report["failure"]["summary"]),
            str(report["failure"].get("evidence", "")),
            passes_needed(
                *(int(_positive(report["failure"].get(key, 1))) for key in ("reproduced", "attempts"))
            ),
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"the {REPORT} of {given} is damaged: {type(error).__name__}: {error}") from None


def _judging(table: Mapping[str, Any]) -> Judging:
    def entry(key: str, convert: Any) -> Any:
        return None if table.get(key) is None else convert(table[key])

    return Judging(
        stop_after=entry("stop_after", str),
        match=entry("match", str),
        expect_file=entry("expect_file", str),
        tolerances=entry("tolerances", _pair),
        timeout=entry("timeout", _positive),
        memory=entry("memory", lambda size: int(_positive(size))),
        repeat=entry("repeat", lambda count: int(_positive(count))),
        ignore_child_deaths=bool(table.get("ignore_child_deaths")),
        require_offload=entry("require_offload", str),
        allow_strays=bool(table.get("allow_strays")),
        whole_outputs_only=bool(table.get("whole_outputs_only")),
        min_sqnr=entry("min_sqnr", float),
        min_cosine=entry("min_cosine", float),
        precision=entry("precision", str),
        produces=entry("produces", str),
    )


def _pair(given: Any) -> tuple[float, float]:
    first, second = given
    return float(first), float(second)


def _positive(given: Any) -> float:
    if not 0 < given < 1 << 60:
        raise ValueError(f"{given!r} is not a limit")
    return float(given)
