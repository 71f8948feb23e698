"""The tools' data files, which are float32 without a header.

Inputs are named in a list, and outputs by their tensors.
"""

import functools
import itertools
import operator
import os
import re
from shlex import quote
from typing import Any, Dict, Iterable, List, Optional, Sequence

from layout import Port, Ports

from driverkit import Job, Undecided

INPUT_LIST = "input_list.txt"
CALIBRATION_LIST = "calibration_list.txt"
RESULTS = "output"
NUMERIC = re.compile(r"bool|float(16|32|64)|u?int(8|16|32|64)")


def write_inputs(job: Job, ports: Ports, header: Sequence[str], count: int) -> List[str]:
    """The files of `count` inferences, their list among them. Paths are relative, to hold on a device too."""
    files = _write_sample(job.feeds(), ports.inputs, "input")
    _write_list(INPUT_LIST, [*header, *[_line(ports.inputs, files)] * count])
    for file in [INPUT_LIST, *files]:
        job.share(file)
    return [INPUT_LIST, *files]


def write_calibration(job: Job, ports: Ports, header: Sequence[str] = ()) -> str:
    lines, scripted = list(header), [quote(line) for line in header]
    for number, sample in enumerate(job.calibration()):
        files = _write_sample(sample, ports.inputs, "calibration{}_".format(number))
        # The quantizers ask for absolute paths, but a list has no way to quote a space.
        plain = re.fullmatch(r"[\w./+-]+", os.getcwd(), re.ASCII)
        lines.append(_line(ports.inputs, [os.path.abspath(file) if plain else file for file in files]))
        pairs = zip(ports.inputs, files)
        scripted.append(
            '" "'.join('{}"$PWD"/{}'.format(quote(port.name + ":="), file) for port, file in pairs)
        )
        for file in files:
            job.share(file)
    _write_list(CALIBRATION_LIST, lines)
    job.script("printf '%s\\n' {} > {}".format(" ".join(scripted), CALIBRATION_LIST), shell=True)
    return CALIBRATION_LIST


def collect_outputs(job: Job, ports: Ports, inferences: Iterable[int], count: int) -> bool:
    """Whether every output was written. They are handed back unless a guess could pass for wrong numbers."""
    known = all(port.certain for port in [*ports.inputs, *ports.outputs])
    written = []
    for port in ports.outputs:
        shape, data = port.tensor.shape or [], _read_output(port.name)
        if data is None or (not data and port.tensor.shape is not None and 0 not in shape):
            return False
        known = known and len(data) == 4 * count * functools.reduce(operator.mul, shape, 1)
        if NUMERIC.fullmatch(port.tensor.dtype):
            written.append((port, data))
    if not known:
        print("[driver] the dimensions do not show the layout of every input and output, so none is compared")
        return True
    for number in inferences:
        job.save_outputs({port.tensor.name: _value(port, data, number, count) for port, data in written})
    return True


def _value(port: Port, data: bytes, number: int, count: int) -> Any:
    """One inference's part of `data`, in ONNX's layout and type."""
    import numpy as np

    shape = port.tensor.shape or []
    stored = np.frombuffer(data, "<f4").reshape([count, *(shape[axis] for axis in port.order)])[number]
    value = stored.transpose([port.order.index(axis) for axis in range(len(shape))])
    return np.array(value if port.tensor.dtype.startswith("float") else np.rint(value), port.tensor.dtype)


def _write_sample(sample: Dict[str, Any], inputs: List[Port], stem: str) -> List[str]:
    if not inputs:
        raise Undecided("not exercised: the tools cannot run a model that has no input")
    files = []
    for number, port in enumerate(inputs):
        if port.tensor.kind != "tensor" or not NUMERIC.fullmatch(port.tensor.dtype):
            raise Undecided("not exercised: the tools' input files hold only tensors of plain numbers")
        value = sample[port.tensor.name]
        files.append("{}{}.raw".format(stem, number))
        (value.transpose(port.order) if port.order else value).astype("<f4").tofile(files[-1])
    return files


def _line(inputs: List[Port], files: List[str]) -> str:
    return " ".join("{}:={}".format(port.name, file) for port, file in zip(inputs, files))


def _write_list(path: str, lines: List[str]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)


def _read_output(name: str) -> Optional[bytes]:
    """The results of all the inferences. Each has one folder, or one for each item of its batch."""
    spellings = [name.lstrip("/"), re.sub(r"\W+", "_", name), "_" + re.sub(r"\W+", "_", name)]
    parts = []
    for number in itertools.count():
        paths = [
            os.path.join(RESULTS, "Result_{}".format(number), spelling + ".raw") for spelling in spellings
        ]
        path = next(filter(os.path.isfile, paths), None)
        if path is None:
            break
        with open(path, "rb") as file:
            parts.append(file.read())
    return b"".join(parts) if parts else None
