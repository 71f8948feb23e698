"""The values of tensors: inputs, activations and outputs."""

import hashlib
import math
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from bisect_nn.graph.storage.spans import Span

Array = NDArray[Any]
Shape = tuple[int, ...]


class Value:
    """A tensor's type and shape, with its data in memory, in a file, or (if `data` is None) not at hand."""

    def __init__(self, dtype: np.dtype[Any], shape: Shape, data: Array | Span | None) -> None:
        self.dtype, self.shape, self.data = dtype, shape, data

    @classmethod
    def of(cls, array: Array) -> "Value":
        array = array.astype(object) if array.dtype.kind in "US" else array
        return cls(array.dtype, array.shape, array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def array(self) -> Array:
        if isinstance(self.data, Span):
            return np.frombuffer(self.data.read(), self.dtype).reshape(self.shape)
        assert self.data is not None
        return self.data

    @cached_property
    def digest(self) -> str:
        if isinstance(self.data, Span):
            content = self.data.digest()
        elif self.dtype.kind == "O":
            content = hashlib.sha256(repr(self.array().tolist()).encode()).hexdigest()
        else:
            content = hashlib.sha256(bytes_of(self.array())).hexdigest()
        return f"{self.dtype.name}{self.shape}{content}"


class Folded(Value):
    """An input's value that was computed from the model's constants and shapes, and not from the user's data."""


Datum = Value | tuple[Value, ...] | None
"""A tensor, a sequence of tensors, or an empty optional."""
Sample = Mapping[str, Datum]


def flatten(sample: Sample) -> Iterator[tuple[str, Value]]:
    """Every tensor under its key in an .npz file."""
    for name, datum in sample.items():
        if isinstance(datum, Value):
            yield name, datum
        else:
            yield from ((f"{name}[{at}]", item) for at, item in enumerate(datum or ()))


def shapes_of(sample: Sample) -> tuple[tuple[str, Shape], ...]:
    return tuple((key, value.shape) for key, value in flatten(sample))


def bytes_of(array: Array) -> memoryview:
    """The array's bytes, which are not copied if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def is_native(dtype: np.dtype[Any]) -> bool:
    """False for bfloat16, the 8-bit floats and the 4-bit types, which numpy has only through ml_dtypes."""
    return dtype.type.__module__ == "numpy"


def write_npz(sample: Sample, path: Path) -> None:
    """Write a sample as .npz. Unlike `numpy.savez`, this takes any name, needs no pickle and records no time."""
    with zipfile.ZipFile(path, "w") as archive:
        for key, value in flatten(sample):
            with archive.open(
                zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=value.nbytes > 1 << 30
            ) as member:
                _write_npy(value, member)


def _write_npy(value: Value, target: IO[bytes]) -> None:
    dtype = value.dtype if is_native(value.dtype) else np.dtype(f"u{value.dtype.itemsize}")
    if isinstance(value.data, Span):
        header = {"descr": dtype.str, "fortran_order": False, "shape": value.shape}
        np.lib.format.write_array_header_1_0(target, header)
        target.writelines(value.data.chunks())
        return
    array = value.array().astype(str) if dtype.kind == "O" else value.array().view(dtype)
    np.lib.format.write_array(target, np.require(array, requirements="C"), allow_pickle=False)


def resized(array: Array, shape: Shape, from_end: bool = False) -> Array:
    """Crop an array to `shape`, and repeat it along any axis that must grow."""
    if array.ndim != len(shape) or not array.size:
        return np.resize(array, shape)
    window = (
        slice(max(old - new, 0), None) if from_end else slice(new)
        for old, new in zip(array.shape, shape, strict=True)
    )
    array = np.array(array[tuple(window)], dtype=array.dtype)
    for axis, size in enumerate(shape):
        if array.shape[axis] < size:
            array = array.take(np.arange(size), axis, mode="wrap")
    return array
