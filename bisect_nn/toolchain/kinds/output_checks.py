"""Check the outputs that a run left behind against the reference's outputs."""

import zipfile
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np

from bisect_nn.failure import Kind
from bisect_nn.failure.accuracy import measure
from bisect_nn.failure.compare import compare, result_files, worst_of
from bisect_nn.failure.events import Event, OutputAccuracy, OutputMismatch, OutputsDropped, Uncompared
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import Array, Value
from bisect_nn.toolchain.files import OUTPUTS
from bisect_nn.toolchain.kinds.rounded_outputs import rounded_outputs


def comparison_events(
    candidate: Candidate, folder: Path, events: Sequence[Event], rtol: float, atol: float
) -> list[Event]:
    """`events` are the driver's, which name the outputs that the vendor's converter removed."""
    dropped = {name for event in events if isinstance(event, OutputsDropped) for name in event.names}
    expected = {name: value for name, value in candidate.expected_outputs().items() if name not in dropped}
    if not expected:
        return [Uncompared("the reference could not compute any output to compare")]
    arrays, rounded = {name: value.array() for name, value in expected.items()}, rounded_outputs(candidate)
    measured: list[Event] = []
    try:
        found = []
        for path in result_files(str(folder / OUTPUTS)):
            actual = _read_outputs(Path(path), list(candidate.index.outputs), expected)
            if actual.keys().isdisjoint(expected):
                return [Uncompared("the toolchain's outputs do not have the model's output names")]
            found.append(compare(arrays, actual, rtol, atol, rounded))
            measured += (
                OutputAccuracy(name, *astuple(measure(arrays[name], actual[name])))
                for name in arrays
                if name in actual and actual[name].size == arrays[name].size
            )
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return [Uncompared(f"the toolchain left no outputs to compare ({reason})")]
    if mismatch := worst_of(found):
        kind, severity, message, output, share = mismatch
        return [
            *measured,
            OutputMismatch(message, kind=Kind(kind), severity=severity, output=output, share=share),
        ]
    # A converter may fold a constant output away. Any other that it removed is a result that nobody has seen.
    if lost := sorted(dropped - candidate.index.folded):
        message = f"the converter removed output {lost[0]}, so it cannot be compared"
        return [Uncompared(message)]
    return measured


def _read_outputs(path: Path, names: list[str], expected: dict[str, Value]) -> dict[str, Array]:
    """Read the outputs by name, or in order if `numpy.savez` was given no names."""
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        chosen = {name: members.get(name) or members.get(f"arr_{at}") for at, name in enumerate(names)}
        return {
            name: np.lib.format.read_array(archive.open(member), allow_pickle=False)
            for name, member in chosen.items()
            if member and name in expected
        }
