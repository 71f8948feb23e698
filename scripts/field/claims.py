"""Check what a finished reduction says, claim by claim, by running the toolchain again."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from scripts.field.case import Case
from scripts.field.difference import objections
from scripts.field.judge import Verdict, judge
from scripts.field.models import Sample
from scripts.field.subject import Subject

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Claim:
    kind: str
    """`experiment`, `limit`, `passing`, `kept`, `places` or `workaround`."""
    text: str
    holds: bool | None
    """None if the output lacks what it takes to check it."""
    why: str = ""


class Audit:
    """The claims of one output folder. `result` is what nnbisect printed with --json."""

    def __init__(self, case: Case, output: Path, result: Json) -> None:
        self._case, self._output, self._result = case, output, result
        self._bundle = output / "repro"
        self._explanation = json.loads((self._bundle / "report.json").read_text())["explanation"]
        self._verdicts: dict[bytes, Verdict] = {}
        self.reduced = _subject(self._bundle)

    def verdict(self) -> Verdict:
        """The judge's verdict on the bundle's model."""
        return self._judged(self._bundle / "model.onnx", [self.reduced.sample, *_listed(self._bundle)[1:]])

    def claims(self) -> list[Claim]:
        experiments = [
            (each, self._output / "experiments" / str(number))
            for number, each in enumerate(self._explanation["experiments"], 1)
            if each["result"] != "no verdict"
        ]
        return [
            *(self._experiment(each, folder) for each, folder in experiments),
            *(self._limit(limit, experiments) for limit in self._explanation["limits"]),
            *self._passing([folder for _, folder in experiments]),
            *self._leftovers(),
            *self._workaround(),
        ]

    def _judged(self, model: Path, samples: list[Sample]) -> Verdict:
        arrays = (array for sample in samples for array in sample.values())
        key = model.read_bytes() + b"".join(repr(array.shape).encode() + array.tobytes() for array in arrays)
        if key not in self._verdicts:
            self._verdicts[key] = judge(self._case, onnx.load(model), samples).verdict
        return self._verdicts[key]

    def _folder_verdict(self, folder: Path) -> Verdict | None:
        samples = [_npz(path) for path in (folder / "inputs.npz", *sorted(folder.glob("calibration*.npz")))]
        if len(samples) == 1 and len(_listed(self._bundle)) > 1:
            return None
        return self._judged(folder / "model.onnx", samples)

    def _experiment(self, experiment: Json, folder: Path) -> Claim:
        text = f"{experiment['topic']}: {experiment['change']}: {experiment['result']}"
        if not (folder / "model.onnx").exists():
            return Claim("experiment", text, None, "its model was not written")
        faults = objections(experiment["topic"], self.reduced, _subject(folder))
        verdict = self._folder_verdict(folder)
        if verdict and not verdict.allows(experiment["result"]):
            faults.insert(0, f"the judge says: {verdict.value}")
        if not (verdict or faults):
            return Claim("experiment", text, None, "its calibration samples were not written")
        return Claim("experiment", text, not faults, "; ".join(faults))

    def _limit(self, limit: Json, experiments: list[tuple[Json, Path]]) -> Claim:
        text = f"{limit['tensor']} fails at {limit['fails_at']}, passes at {limit['passes_at']}"
        if not self._case.size_is_cause:
            return Claim("limit", text, False, "size is not the cause")
        if not _has_shape(self.reduced, limit["tensor"], limit["fails_at"]):
            return Claim("limit", text, False, "the bundle's model does not have the failing shape")
        for experiment, folder in experiments:
            if (
                (experiment["topic"], experiment["result"]) == ("size", "passes")
                and self._experiment(experiment, folder).holds
                and _has_shape(_subject(folder), limit["tensor"], limit["passes_at"])
            ):
                return Claim("limit", text, True)
        return Claim("limit", text, False, "no experiment that holds has the passing shape")

    def _passing(self, folders: list[Path]) -> Iterator[Claim]:
        model = self._bundle / "passing.onnx"
        if not model.exists():
            return
        verdict: Verdict | None
        if len(_listed(self._bundle)) > 1:
            # The bundle has no calibration samples for this model, but the experiment that it comes from does.
            twins = (each for each in folders if (each / "model.onnx").read_bytes() == model.read_bytes())
            verdict = next(map(self._folder_verdict, twins), None)
        else:
            verdict = self._judged(model, [_npz(self._bundle / "passing_inputs.npz")])
        why = f"the judge says: {verdict.value}" if verdict else "its calibration samples were not written"
        yield Claim("passing", "passing.onnx passes", verdict.allows("passes") if verdict else None, why)

    def _leftovers(self) -> Iterator[Claim]:
        if self._case.keeps_nothing:
            kept = self._result["kept"]
            yield Claim("kept", "nothing is kept", not kept, "; ".join(kept))
        if self._case.one_place:
            more = more_places(self._result)
            yield Claim("places", "there are no more places", not more, f"it counts {more}")

    def _workaround(self) -> Iterator[Claim]:
        found = (self._result["workaround"] or {}).get("found")
        if wanted := self._case.workaround:
            offered = found["change"] if found else "none"
            holds = found is not None and found["options"] == wanted
            yield Claim("workaround", f"the workaround is {wanted}", holds, f"it offers {offered}")
        elif found and found["model"]:
            patched = self._output / "workaround/model.onnx"
            verdict = self._judged(patched, self._case.samples(patched))
            yield Claim(
                "workaround", found["change"], verdict.allows("passes"), f"the judge says: {verdict.value}"
            )


def more_places(result: Json) -> int:
    """The places, other than the result's own, at which the failure is said to be too."""
    return sum(
        place["result"] == "same failure" or (place["result"] is None and place.get("matches_in_full", True))
        for place in result["places"][1:]
    )


def _npz(path: Path) -> Sample:
    with np.load(path) as file:
        return dict(file)


def _subject(folder: Path) -> Subject:
    return Subject(onnx.load(folder / "model.onnx"), _npz(folder / "inputs.npz"))


def _listed(bundle: Path) -> list[Sample]:
    """The samples of a bundle's input list, as bytes."""
    listing = bundle / "input_list.txt"
    lines = listing.read_text().splitlines() if listing.exists() else []
    entries = [[entry.split(":=") for entry in line.split()] for line in lines]
    return [{name: np.fromfile(bundle / file, np.uint8) for name, file in line} for line in entries]


def _has_shape(subject: Subject, tensor: str, shape: str) -> bool:
    return "x".join(map(str, subject.actual.get(tensor, ()))) == shape
