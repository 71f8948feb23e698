"""The files beside the bundle, which stay with the user."""

import json
from collections.abc import Sequence
from pathlib import Path

from bisect_nn.bundle.explanation import Occurrence
from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import write_npz
from bisect_nn.graph.printing import printable
from bisect_nn.oracle.target import Failing
from bisect_nn.toolchain.files import INPUTS, MODEL

PARTIAL, OTHERS, WORKAROUND, PINNED = "partial", "other-failures", "workaround", "pinned"
_SEEN = {
    Verdict.SAME: "fails by itself",
    Verdict.PASSES: "passes by itself",
    Verdict.OTHER: "fails otherwise",
    Verdict.UNDECIDED: "got no verdict",
}
_WARNING = "This model has your own weights, values and names. It has not been scrubbed: do not post it.\n"


def write_partial(folder: OutputFolder, failing: Failing) -> Path:
    with folder.replacing(PARTIAL) as path:
        _write_failing(path, failing)
    return folder.path / PARTIAL


def write_pinned(folder: OutputFolder, model: Candidate) -> Path:
    with folder.replacing(PINNED) as path:
        path.mkdir()
        model.save(path / MODEL)
    return folder.path / PINNED / MODEL


def write_others(folder: OutputFolder, others: Sequence[Failing]) -> list[Path]:
    """Write each other failure that the search met, with the smallest model that showed it."""
    if not others:
        folder.remove(OTHERS)
        return []
    with folder.replacing(OTHERS) as path:
        for number, failing in enumerate(others, 1):
            _write_failing(path / str(number), failing)
    return [folder.path / OTHERS / str(number) for number in range(1, len(others) + 1)]


def write_experiments(folder: OutputFolder, name: str, models: Sequence[Candidate]) -> None:
    """Write each experiment's model and inputs, numbered as the report lists them."""
    if not models:
        folder.remove(name)
        return
    with folder.replacing(name) as path:
        for number, model in enumerate(models, 1):
            _write_model(path / str(number), model)


def write_name_map(folder: OutputFolder, name: str, model: Candidate) -> None:
    """Write the map from the bundle's names back to the user's."""
    back = model.renaming.backwards()
    content = {"nodes": back.nodes, "tensors": back.tensors, "others": back.others}
    folder.write_text(name, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_places(folder: OutputFolder, name: str, places: Sequence[Occurrence]) -> None:
    """`places` starts with the one that the reduced model came from. It is empty if nothing is blamed."""
    seen = ["the repro came from here", *map(_seen, places[1:])]
    lines = [f"{how:26}{', '.join(map(printable, p.nodes))}" for how, p in zip(seen, places, strict=False)]
    heading = "Where the reduced model's pattern occurs in yours:\n" if places else "No place is blamed."
    folder.write_text(name, "\n".join([heading, *lines, ""]))


def _seen(place: Occurrence) -> str:
    if place.result:
        return _SEEN[place.result]
    return "matches in full; not run" if place.matches_in_full else "looks alike; not run"


def _write_model(path: Path, model: Candidate) -> None:
    path.mkdir(parents=True)
    model.save(path / MODEL)
    write_npz(model.samples[0], path / INPUTS)
    for number, sample in enumerate(model.samples[1:], 1):
        write_npz(sample, path / f"calibration-{number}.npz")


def _write_failing(path: Path, failing: Failing) -> None:
    outcome = failing.outcome
    _write_model(path, failing.model)
    (path / "toolchain.log").write_text(outcome.observation.log, encoding="utf-8", errors="replace")
    (path / "README.txt").write_text(f"{outcome.summary}\n\n{_WARNING}", encoding="utf-8", errors="replace")
