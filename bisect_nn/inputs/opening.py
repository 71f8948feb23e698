"""Open a model as the user has it, with no preparation."""

import copy
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto

from bisect_nn.errors import InputError
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import frozen
from bisect_nn.graph.io.load import load_model
from bisect_nn.graph.ir import walk
from bisect_nn.graph.ir.operands import SIZE_FOLLOWS_DATA
from bisect_nn.graph.ir.types import kind_of, shape_text, static_shape
from bisect_nn.graph.ir.values import Sample, Value, shapes_of
from bisect_nn.graph.reference.errors import EvaluationError, WorkerLostError
from bisect_nn.graph.reference.oversized import refuse_oversized
from bisect_nn.graph.reference.tensors import Reference
from bisect_nn.graph.reference.workspace import Workspace
from bisect_nn.inputs.conform import conform
from bisect_nn.inputs.defaults import made_up_samples, switch_values
from bisect_nn.inputs.files import Arrays, read_samples
from bisect_nn.inputs.shapes import parse_shapes
from bisect_nn.text.progress import Notify, ignore

SampleSource = str | os.PathLike[str] | Mapping[str, Any]
"""A file or folder of samples, or one sample as arrays by name."""
ModelSource = str | os.PathLike[str] | ModelProto


@dataclass(frozen=True)
class InputSpec:
    shapes: Sequence[str] = ()
    data: Sequence[SampleSource] = ()
    calibration: Sequence[SampleSource] = ()


class Opened:
    """A model with its samples. Making one checks all of the user's input, and runs nothing."""

    def __init__(self, bare: Candidate, size: int, spec: InputSpec, notify: Notify) -> None:
        self.bare, self.size = bare, size
        """`bare` is the model with no sample, for when only its graph is needed."""
        self._said: set[str] = set()
        self._notify = notify
        self._inputs = bare.index.inputs
        self._shapes = parse_shapes(spec.shapes, self._inputs)
        self._given = self._read(spec.data) or [{}]
        self._calibration = self._read(spec.calibration)
        self._dynamic = [
            name
            for name, value in self._inputs.items()
            if kind_of(value.type) == "tensor" and static_shape(value.type) is None
        ]
        if self._calibration and not spec.data:
            self._given = self._calibration[:1]
        next(made_up_samples(self._inputs, self._shapes, self._given[0]))

    @property
    def data(self) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """The inputs and the calibration samples that the user gave, with nothing made up."""
        return [sample for sample in self._given if sample], self._calibration

    def with_data(self, inputs: Sequence[Sample], calibration: Sequence[Sample]) -> "Opened":
        """The same model with other samples."""
        other = copy.copy(self)
        other._given, other._calibration = list(inputs) or [{}], list(calibration)
        return other

    @property
    def sample_count(self) -> int:
        return len(self._given)

    @property
    def pins_shapes(self) -> bool:
        """Whether the user gave sizes for inputs that the model leaves dynamic."""
        return bool(self._shapes and self._dynamic)

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether the file leaves a size open: of an input, or of a tensor whose size follows the data."""
        return bool(self._dynamic) or any(node.op_type in SIZE_FOLLOWS_DATA for node in self.bare.index.nodes)

    def candidates(self, static_shapes: bool, offload: bool = False) -> Iterator[tuple[int, Candidate]]:
        """The forms in which to try the model, each with the number of its sample.

        Shapes are written into it for a toolchain that needs them, and when the user states them, since
        a program may have no other way to learn them. The model as it is then comes second. With
        `static_shapes` it does so only if its `offload` is asked for, which pinning a size can change.
        """
        for number, given in enumerate(self._given):
            candidate = self._completed(given)
            if static_shapes or self.pins_shapes:
                fixed = frozen(candidate, annotate=static_shapes)
                if fixed:
                    yield number, fixed
                if fixed and static_shapes and not (offload and self.is_dynamic):
                    continue
            yield number, candidate

    def first_forms(self, static_shapes: bool, offload: bool = False) -> Iterator[tuple[int, Candidate]]:
        """Like `candidates`, but with only the first form for each sample, unless `offload` is asked for."""
        for _, forms in itertools.groupby(self.candidates(static_shapes, offload), key=lambda form: form[0]):
            yield from itertools.islice(forms, None if offload else 1)

    def each_as_given(self) -> list[Candidate]:
        """The file as it is, with each sample."""
        return [self._completed(given) for given in self._given]

    def has_pinned(self, form: Candidate) -> bool:
        """Whether this form has sizes written into it that the file leaves open."""
        return self.is_dynamic and form.proto is not self.bare.proto

    def as_given(self, form: Candidate) -> Candidate:
        """The file as it is, with this form's samples."""
        return replace(self.bare, samples=form.samples, known_references=form.known_references)

    def _note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._notify(text)

    def _read(self, sources: Sequence[SampleSource]) -> list[Sample]:
        samples = []
        for source in sources:
            files: list[Arrays]
            if isinstance(source, Mapping):
                files = [{name: np.asarray(array) for name, array in source.items()}]
            else:
                files = read_samples(Path(source), self._inputs, self._shapes, self._note)
            label = "inputs" if isinstance(source, Mapping) else os.fspath(source)
            for arrays in files:
                samples += conform(arrays, self._inputs, self._shapes, label, self._note)
        return samples

    def _completed(self, given: Sample) -> Candidate:
        bare = self.bare
        if given and (missing := [name for name in self._inputs if name not in given]):
            self._note(f"no data was given for {', '.join(map(repr, missing))}, so it is made up")
        switches = {**switch_values(bare.index, bare.workspace.weights), **given}
        starts = [switches, given] if len(switches) > len(given) else [given]
        options = (one for start in starts for one in made_up_samples(self._inputs, self._shapes, start))
        sample, reference = next(options), None
        guessed = [name for name in self._dynamic if name not in given and name not in self._shapes]
        if guessed or len(starts) > 1:
            sample, reference = self._first_that_runs(sample, options)
        references = {0: reference} if reference else {}
        if guessed:
            shapes = " ".join(
                f"{n}:{shape_text(v.shape)}" for n in guessed if isinstance(v := sample[n], Value)
            )
            doubt = "" if reference else ", though onnxruntime ran the model at none of the sizes tried"
            self._note(f"dynamic inputs: using {shapes}{doubt}. Set others with --input-shape.")
        calibration = [self._like(sample, other) for other in self._calibration]
        return replace(bare, samples=(sample, *calibration), known_references=references)

    def _first_that_runs(self, first: Sample, others: Iterator[Sample]) -> tuple[Sample, Reference | None]:
        bare, sample = self.bare, first
        refuse_oversized(bare.skeleton, first)
        while True:
            try:
                return sample, Reference(bare.proto, bare.index, sample, bare.workspace, tolerate=())
            except EvaluationError as error:
                following = None if isinstance(error, WorkerLostError) else next(others, None)
                if following is None:
                    return first, None
                sample = following

    def _like(self, sample: Sample, other: Sample) -> Sample:
        whole = {**sample, **other}
        shapes = [list(shapes_of(one)) for one in (sample, whole)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"--calibration: a sample has the shapes {shapes[1]}, but the input has {shapes[0]}."
            )
        return whole


def _serialized(model: ModelProto) -> bytes:
    advice = "Pass the path of its file instead."
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in walk.all_tensors(model)):
        raise InputError(f"the model's external data is not loaded. {advice}")
    try:
        return model.SerializeToString()
    except (ValueError, EncodeError):
        raise InputError(f"the model is over protobuf's limit of 2 GB. {advice}") from None


def open_model(
    model: ModelSource,
    workspace: Workspace,
    spec: InputSpec,
    notify: Notify = ignore,
) -> Opened:
    path = workspace.weights.spill(_serialized(model)).path if isinstance(model, ModelProto) else Path(model)
    loaded = load_model(path, workspace.weights)
    bare = Candidate(loaded.proto, ({},), workspace, verbatim=loaded.verbatim)
    if not bare.index.units:
        raise InputError(f"{path} has no nodes but constants, so there is nothing to run or reduce.")
    return Opened(bare, loaded.size, spec, notify)
