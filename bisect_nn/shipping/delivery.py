"""Write `fixed/`, and run its model once more as it is written."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from string import Template

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.io.load import load_model
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.repair import wording
from bisect_nn.repair.remedies.splitting import AFTER, BEFORE
from bisect_nn.repair.runs import Ran, Runs
from bisect_nn.repair.shipment import Shipment
from bisect_nn.shipping.page import PAGE, page_text
from bisect_nn.shipping.recipe import RECIPE, Recipe
from bisect_nn.shipping.result import Fix, FixStep, Split
from bisect_nn.toolchain.files import MODEL

FIXED, OPTIONS, SCRIPT = "fixed", "options.txt", "run.py"


@dataclass(frozen=True)
class Delivery:
    shipment: Shipment
    model: Candidate
    """The shipment's model, in the form that the toolchain gets."""
    report: Fix
    """What is known so far. If nothing is `remaining`, the written file is run, and decides."""
    proof: str = ""
    is_run: bool = False
    """True if the user's very file has just passed, so that another run would show nothing."""


def deliver(delivery: Delivery, runs: Runs, recipe: Recipe, folder: OutputFolder) -> Fix:
    shipment, report, place = delivery.shipment, delivery.report, folder.path / FIXED
    given = runs.toolchain.config.options
    with folder.replacing(FIXED) as staging:
        staging.mkdir()
        delivery.model.save(staging / MODEL)
        names = _write_option_files(shipment, staging)

        def options_in(home: Path) -> dict[str, str]:
            return {**shipment.options, **{key: str((home / name).absolute()) for key, name in names.items()}}

        if not (report.remaining or delivery.is_run):
            report = _after_last_run(delivery, runs, staging / MODEL, options_in(staging))
        options = {**given, **options_in(place)}
        report = replace(
            report,
            model=place / MODEL,
            options=options,
            steps=steps_of(shipment, options),
            checked="; ".join(filter(None, [report.checked, delivery.proof])),
            page=place / PAGE,
            split=_write_split(shipment, staging, place),
        )
        flags = (f"--option {shlex.quote(f'{key}={value}')}\n" for key, value in options.items())
        texts = {OPTIONS: "".join(flags), RECIPE: recipe.text(), PAGE: page_text(report, runs.toolchain.name)}
        for name, text in texts.items():
            (staging / name).write_text(text, encoding="utf-8", errors="replace")
    return report


def with_run(report: Fix, ran: Ran, subject: str) -> Fix:
    seen = ran.outcome.observation
    checked = "; ".join(filter(None, [f"{subject} {ran.text}", seen.tie_note])) if ran.passes else ""
    return replace(report, passes=ran.passes, checked=checked, offload=seen.offload, accuracy=seen.accuracy)


def steps_of(shipment: Shipment, options: Mapping[str, str]) -> list[FixStep]:
    return [
        FixStep(
            made.step.kind,
            wording.change_text(made),
            made.step.cause,
            "; ".join(wording.costs(made)) or "none that was measured",
            made.edited.narrows,
            {key: options[key] for key in (*made.edited.options, *made.step.files)},
        )
        for made in shipment.made
    ]


def _after_last_run(delivery: Delivery, runs: Runs, path: Path, options: Mapping[str, str]) -> Fix:
    model, report = delivery.model, delivery.report
    runs.session.progress.step("the file as it is written")
    with Workspace() as workspace:
        loaded = load_model(path, workspace.weights)
        written = Candidate(
            loaded.proto,
            model.samples,
            workspace,
            verbatim=loaded.verbatim,
            exact_form=model.exact_form or model,
        )
        try:
            ran = runs.afresh(delivery.shipment, written, options)
        except BudgetSpent:
            return replace(
                report, passes=False, remaining="the budget ran out before the written file was run"
            )
    if ran.passes:
        return with_run(report, ran, "the written file")
    runs.forget()  # A stored pass may have misled the search.
    remaining = f"the written file {ran.text.replace('fails otherwise', 'fails', 1)}"
    return replace(with_run(report, ran, ""), remaining=remaining)


def _write_option_files(shipment: Shipment, folder: Path) -> dict[str, str]:
    """For each option that names a file, the file's name."""
    texts = {key: text for step in shipment.steps for key, text in step.files.items()}
    names = {key: f"overrides{number or ''}.json" for number, key in enumerate(texts)}
    for key, name in names.items():
        (folder / name).write_text(texts[key], encoding="utf-8")
    return names


def _write_split(shipment: Shipment, staging: Path, place: Path) -> Split | None:
    if not shipment.is_split:
        return None
    paths: list[Path | None] = []
    for side, part in ((BEFORE, shipment.parts.before), (AFTER, shipment.parts.after)):
        paths.append(place / f"{side}.onnx" if part else None)
        if part:
            part.save(staging / f"{side}.onnx")
    template = (resources.files(__package__) / "templates" / f"{SCRIPT}.in").read_text(encoding="utf-8")
    script = Template(template).substitute(
        inputs=ascii(list(shipment.model.index.inputs)), outputs=ascii(list(shipment.whole.index.outputs))
    )
    (staging / SCRIPT).write_text(script, encoding="utf-8")
    return Split(paths[0], paths[1], place / SCRIPT)
