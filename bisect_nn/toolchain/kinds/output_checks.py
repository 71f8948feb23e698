"""Check the outputs that a run left behind against the reference's outputs."""

import contextlib
import zipfile
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bisect_nn.errors import InputError
from bisect_nn.failure import Kind
from bisect_nn.failure.accuracy import Fault, measure
from bisect_nn.failure.compare import Mismatch, Tolerance, result_files, worst_of
from bisect_nn.failure.events import (
    Event,
    OutputAccuracy,
    OutputMismatch,
    OutputsDropped,
    Quantized,
    Tie,
    Uncompared,
)
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.io.load import load_model
from bisect_nn.graph.ir.values import Array
from bisect_nn.graph.ir.weights import Weights
from bisect_nn.precision.diagnosis import Diagnoser
from bisect_nn.precision.expectation import Expectation, QuantizedModel
from bisect_nn.precision.formats import INT8
from bisect_nn.precision.simulation import Outputs
from bisect_nn.precision.ties import Settled, settle_ties
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.files import OUTPUTS
from bisect_nn.toolchain.kinds.rounded_outputs import rounded_outputs


def comparison_events(
    candidate: Candidate, folder: Path, events: Sequence[Event], config: Config, precision: str
) -> list[Event]:
    """`events` are the driver's, which name the outputs that the converter removed and the quantized model."""
    model = candidate.float_form or candidate.exact_form or candidate
    dropped = {name for event in events if isinstance(event, OutputsDropped) for name in event.names}
    expected = {
        name: value.array() for name, value in model.expected_outputs().items() if name not in dropped
    }
    if not expected:
        return [Uncompared("the reference could not compute any output to compare")]
    tolerance, rounded = config.tolerance(INT8 if candidate.float_form else precision), rounded_outputs(model)
    seen: list[Event] = []
    differing: list[tuple[Mismatch, Path]] = []
    read = partial(_read_outputs, names=list(candidate.index.outputs), expected=expected)
    for path in map(Path, result_files(str(folder / OUTPUTS))):
        try:
            actual = read(path)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            return [Uncompared(f"the toolchain left no outputs to compare ({reason})")]
        if actual.keys().isdisjoint(expected):
            return [Uncompared("the toolchain's outputs do not have the model's output names")]
        if worst := worst_of(tolerance.mismatches(expected, actual, rounded)):
            differing.append((worst, path))
        else:
            seen += _measured(expected, actual, {})
    # Of several inferences, the worst that is not just a tie decides.
    for _, path in sorted(differing, key=lambda pair: pair[0].rank, reverse=True):
        expectation = expectation_for(candidate, precision, folder, events)
        seen += _examined(expectation, tolerance, Settled(expected, read(path)), rounded)
        if seen and isinstance(seen[-1], OutputMismatch):
            return seen
    # A converter may fold a constant output away. Any other that it removed is a result that nobody has seen.
    if lost := sorted(dropped - candidate.index.folded):
        return [Uncompared(f"the converter removed output {lost[0]}, so it cannot be compared")]
    return seen


def expectation_for(
    candidate: Candidate, precision: str, folder: Path, events: Sequence[Event]
) -> Expectation:
    """`folder` has the files of the run that had these events."""
    if candidate.float_form:
        return Expectation(
            candidate.float_form, precision, QuantizedModel(candidate.proto, candidate.workspace.weights)
        )
    for event in reversed(events):
        if isinstance(event, Quantized):
            weights = Weights(folder)  # The workspace's own would be left pointing into scratch.
            with contextlib.suppress(InputError):
                return Expectation(
                    candidate, INT8, QuantizedModel(load_model(folder / event.path, weights).proto, weights)
                )
    return Expectation(candidate, precision)


def _examined(
    expectation: Expectation, tolerance: Tolerance, given: Settled, rounded: Collection[str]
) -> Iterator[Event]:
    """The events for outputs that differ: ties are left out, and the rest gets its cause. A mismatch comes last."""
    off = [mismatch.output for mismatch in tolerance.mismatches(given.expected, given.actual, rounded)]
    settled = settle_ties(expectation, tolerance, given, off, rounded)
    expected, actual = settled.expected, settled.actual
    mismatches = tolerance.mismatches(expected, actual, rounded)
    found = Diagnoser(expectation, tolerance, settled, rounded).diagnose(mismatches) if mismatches else {}
    yield from _measured(expected, actual, {name: one.fault for name, one in found.items()})
    if settled.note or any(mask.any() for mask in settled.unsettled.values()):
        yield Tie(settled.note)
    suspect = (one for one in mismatches if found[one.output].fault is not Fault.PRECISION)
    if worst := worst_of(suspect) or worst_of(mismatches):
        yield OutputMismatch(
            worst.message,
            kind=Kind(worst.kind),
            severity=worst.severity,
            output=worst.output,
            share=worst.share,
            fault=found[worst.output].fault,
            why=found[worst.output].why,
        )


def _measured(expected: Outputs, actual: Outputs, faults: dict[str, Fault]) -> Iterator[OutputAccuracy]:
    for name, want in expected.items():
        if name in actual and actual[name].size == want.size:
            near = measure(want, actual[name])
            yield OutputAccuracy(name, near.sqnr_db, near.cosine, near.max_abs, faults.get(name, Fault.NONE))


def _read_outputs(path: Path, names: list[str], expected: Outputs) -> dict[str, Array]:
    """Read the outputs by name, or in order if `numpy.savez` was given no names."""
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        chosen = {name: members.get(name) or members.get(f"arr_{at}") for at, name in enumerate(names)}
        return {
            name: np.lib.format.read_array(archive.open(member), allow_pickle=False)
            for name, member in chosen.items()
            if member and name in expected
        }
