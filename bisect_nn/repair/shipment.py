"""What a list of steps makes of the user's model: the model or models to ship, and the options to set."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bisect_nn.graph.candidate import Candidate
from bisect_nn.repair.remedies import EDITS
from bisect_nn.repair.remedies.splitting import Parts, parts_of
from bisect_nn.repair.remedy import SPLIT
from bisect_nn.repair.step import Edited, Step


@dataclass(frozen=True)
class Made:
    """A step, and what it did to this model."""

    step: Step
    edited: Edited
    added_nodes: int


@dataclass(frozen=True, eq=False)
class Shipment:
    whole: Candidate
    """The model with every step but the splits."""
    parts: Parts
    made: Sequence[Made] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    """The options that the steps set."""

    @property
    def model(self) -> Candidate:
        """The part that the toolchain gets."""
        return self.parts.main

    @property
    def steps(self) -> list[Step]:
        return [one.step for one in self.made]

    @property
    def approximates(self) -> bool:
        return any(one.edited.approximates for one in self.made)

    @property
    def is_split(self) -> bool:
        return self.model is not self.whole

    @cached_property
    def key(self) -> object:
        """Two shipments with the same key are the same to the toolchain."""
        return self.model.digest, tuple(sorted(self.options.items()))

    def on(self, sample: Candidate) -> "Shipment | None":
        """The same with the samples of another form of the user's model."""
        whole = replace(self.whole, samples=sample.samples, known_references={})
        parts = _parts(whole, self.steps)
        return replace(self, whole=whole, parts=parts) if parts else None


class Builder:
    """Makes shipments of one model. Lists of steps that start alike share the work."""

    def __init__(self, model: Candidate, options: Mapping[str, str]) -> None:
        """`options` are the toolchain's own, to whose lists a step may add."""
        self.model, self._options = model, options
        self._edits: dict[str, Edited | None] = {}

    def build(self, steps: Sequence[Step]) -> Shipment | None:
        """None if one of the steps does not fit."""
        model, options, made = self.model, dict[str, str](), []
        for step in steps:
            edited = Edited(model) if step.kind == SPLIT else self._edited(model, step, options)
            if edited is None:
                return None
            made.append(Made(step, edited, edited.model.node_count - model.node_count))
            model = edited.model
            options |= {**edited.options, **{key: str(self._file(text)) for key, text in step.files.items()}}
        parts = _parts(model, steps)
        return Shipment(model, parts, made, options) if parts else None

    def _edited(self, model: Candidate, step: Step, options: Mapping[str, str]) -> Edited | None:
        key = repr((model.digest, replace(step, cause=""), options if step.kind == "deny list" else None))
        if key not in self._edits:
            self._edits[key] = EDITS[step.kind](model, step, {**self._options, **options})
        return self._edits[key]

    def _file(self, text: str) -> Path:
        path = self._folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
        if not path.exists():
            path.write_text(text, encoding="utf-8")
        return path

    @cached_property
    def _folder(self) -> Path:
        return self.model.workspace.lasting_folder()


def _parts(model: Candidate, steps: Sequence[Step]) -> Parts | None:
    splits = [step for step in steps if step.kind == SPLIT]
    return parts_of(model, splits) if splits else Parts(None, model, None)
