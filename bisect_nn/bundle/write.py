"""Write `repro/` and `repro.zip`."""

import dataclasses
import json
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bisect_nn.bundle.audit import audit
from bisect_nn.bundle.facts import make_report
from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.bundle.for_vendor import add_for_vendor
from bisect_nn.bundle.leaked_names import mentioned
from bisect_nn.bundle.posting import objections
from bisect_nn.bundle.report.drawing import draw
from bisect_nn.bundle.report.excerpt import excerpt
from bisect_nn.bundle.report.render import render
from bisect_nn.bundle.report.wording import wording
from bisect_nn.bundle.repro import Repro
from bisect_nn.bundle.schema import REPORT, Report
from bisect_nn.bundle.script import Script
from bisect_nn.bundle.script_needs import Needs
from bisect_nn.failure import compare
from bisect_nn.failure.redact import Redactor
from bisect_nn.graph.ir.values import write_npz
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.toolchain.files import EXPECTED, INPUTS
from bisect_nn.toolchain.kinds.product import CHECKER

PASSING, PASSING_INPUTS = "passing.onnx", "passing_inputs.npz"


def write_bundle(
    folder: OutputFolder,
    name: str,
    repro: Repro,
    oracle: Oracle,
    redact: Redactor,
    include: Sequence[Path],
    for_vendor: bool = True,
) -> Report:
    """With `for_vendor` it takes up to two runs from the oracle's budget, for what a backend offers the vendor."""
    with folder.replacing(name) as bundle, folder.replacing(f"{name}.zip") as archive:
        bundle.mkdir()
        report = _fill(bundle, repro, oracle, redact, include, for_vendor)
        _zip(bundle, archive)
    return report


def _fill(
    bundle: Path, repro: Repro, oracle: Oracle, redact: Redactor, include: Sequence[Path], for_vendor: bool
) -> Report:
    model, toolchain, budget = repro.model, oracle.session.runner.toolchain, oracle.session.budget
    toolchain.write_files(model, bundle, toolchain.config.full_timeout)
    # Links and empty folders stand for the user's own, and the script makes them anew.
    for path in sorted(bundle.rglob("*"), reverse=True):
        if path.is_symlink():
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    write_npz(model.samples[0], bundle / INPUTS)
    run_files = sorted(path.name for path in bundle.iterdir())

    included = {path: f"include/{path.name}" for path in include}
    needs = Needs(included, redact, repro.original.names())
    packed = toolchain.pack(bundle, needs)
    script = packed and Script(packed, needs, toolchain)
    _copy(packed.files if packed else {}, bundle)
    _copy(included, bundle)

    kept = [
        *repro.kept,
        *mentioned(script.typed if script else (), repro.removed_names),
        *(f"{file}, from a file that an option names" for file in run_files if file.startswith("option")),
        *(f"the file {place!r}, as --include asks" for place in included.values()),
        *(f"the file {place!r}, which is the backend's data" for place in (packed.data if packed else ())),
    ]
    if repro.passing:
        repro.passing.save(bundle / PASSING)
        write_npz(repro.passing.samples[0], bundle / PASSING_INPUTS)
    options, variables = packed.options if packed else {}, script.variables if script else {}
    report = make_report(replace(repro, kept=kept), toolchain, budget.runs, redact, options, variables)
    if report.judging.tolerances:
        write_npz(model.expected_outputs(), bundle / EXPECTED)
        _copy({Path(compare.__file__): "compare.py"}, bundle)
    offered = add_for_vendor(bundle, repro, oracle, redact) if for_vendor else report.for_vendor
    report = replace(
        report, for_vendor=offered, runs=budget.runs, shows_command=bool(script and any(script.typed))
    )
    if script:
        (bundle / "repro.sh").write_text(script.text(run_files, repro, report.judging), "utf-8", "replace")
        (bundle / "repro.sh").chmod(0o755)
    log = redact(repro.outcome.observation.log)
    _write_reports(bundle, report, repro, log)
    copied = packed.files.values() if packed else ()
    ours = (place for place in copied if toolchain.built_in or place.startswith("driver/driverkit/"))
    findings = audit(bundle, repro, redact, kept, public={"compare.py", CHECKER.name, *ours})
    against = list(objections(repro, findings))
    report = replace(
        report,
        kept=[*kept, *map(str, findings)],
        safe_to_post=not against,
        why_not_safe=[reason for reason, _ in against],
        next_steps=[step for _, step in against],
    )
    if findings or against:
        _write_reports(bundle, report, repro, log)
    return report


def _write_reports(bundle: Path, report: Report, repro: Repro, log: str) -> None:
    model, plain_script = repro.model, report.for_vendor.script
    page = {
        "report": report,
        "words": wording(report),
        "log": log,
        "scripted": (bundle / "repro.sh").exists(),
    }
    page["excerpt"] = excerpt(
        log, report.failure.reason if repro.outcome.refusal else report.failure.evidence
    )
    page["plain_script"] = (bundle / plain_script).read_text("utf-8").splitlines() if plain_script else []
    # In a minimal model, the search has tried to do without each node. One that stopped early blames none.
    page["drawing"] = draw(model, model.index.units if repro.minimal else ())
    texts = {
        "toolchain.log": log,
        REPORT: json.dumps(dataclasses.asdict(report), indent=1) + "\n",
        **{name: render(name, **page) for name in ("report.md", "report.html", "graph.svg")},
    }
    for file, text in texts.items():
        (bundle / file).write_text(text, encoding="utf-8", errors="replace")


def _copy(places: Mapping[Path, str], bundle: Path) -> None:
    for source, place in places.items():
        (bundle / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, bundle / place)


def _zip(bundle: Path, target: Path) -> None:
    """Zip the bundle, and record no times or owners."""
    with zipfile.ZipFile(target, "w") as archive:
        for path in sorted(filter(Path.is_file, bundle.rglob("*"))):
            info = zipfile.ZipInfo(f"repro/{path.relative_to(bundle)}")
            info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, path.stat().st_size
            info.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
            with path.open("rb") as source, archive.open(info, "w") as member:
                shutil.copyfileobj(source, member)
