"""Run models on the reference worker."""

import contextlib
import itertools
import json
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import psutil
from onnx import ModelProto, TensorProto, TypeProto, helper

from bisect_nn.errors import ToolchainError
from bisect_nn.graph.io.save import Layout
from bisect_nn.graph.ir.types import dtype_of, kind_of, parse_type
from bisect_nn.graph.ir.values import Array, Datum, Sample, Value, is_native
from bisect_nn.graph.ir.weights import Weights
from bisect_nn.graph.reference import worker
from bisect_nn.graph.reference.errors import EvaluationError, WorkerLostError, from_onnxruntime
from bisect_nn.graph.storage.spans import File, Span
from bisect_nn.sandbox import Command, Finished, Sandbox
from bisect_nn.sandbox.client import own_environment

_SMALL_PACK = 1 << 16
_LOAD_TIMEOUT = 600
_ANY_OPSET = 13
# With a fixed threshold, glibc gives a large tensor's memory back as soon as it is freed. Each one is then
# new memory, and without huge pages, faulting it in takes longer than the arithmetic.
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_AS_FLOAT, _SHAPE = ":as_float", ":shape"

Infer = Callable[[Sample], dict[str, Array]]
"""Runs a model on a sample. Raises EvaluationError."""


@dataclass(frozen=True)
class Evaluated:
    values: dict[str, Datum]
    types: dict[str, TypeProto]
    """The types of sequences, optionals and maps, which cannot be told from their values."""


class _Worker:
    """One worker process, from its start until it dies or is stopped."""

    def __init__(self, sandbox: Sandbox, threads: ThreadPoolExecutor, prefix: Path) -> None:
        pipes = [f"{prefix}.requests", f"{prefix}.replies"]
        for pipe in pipes:
            os.mkfifo(pipe)
        # The pipes are opened for reading and writing, so that neither end waits for the other.
        self._requests, self._replies = (os.open(pipe, os.O_RDWR | os.O_NONBLOCK) for pipe in pipes)
        command = Command(
            [sys.executable, "-m", worker.__name__, *pipes],
            str(sandbox.root),
            {**own_environment(), **_ENVIRONMENT},
            timeout=1e9,
            memory=psutil.virtual_memory().total // 2,
            grace=0,
        )
        self._cancel = threading.Event()
        self._life: Future[Finished] = threads.submit(sandbox.run, command, self._cancel)

    def ask(self, request: worker.Json, timeout: float) -> worker.Json:
        unsent, reply = json.dumps(request).encode() + b"\n", b""
        deadline = time.monotonic() + timeout
        while not reply.endswith(b"\n"):
            readable, writable, _ = select.select(
                [self._replies], [self._requests] if unsent else [], [], 0.02
            )
            if writable:
                unsent = unsent[os.write(self._requests, unsent) :]
            if readable:
                reply += os.read(self._replies, 1 << 20)
            elif self._life.done():
                end = self._life.result()
                if end.status == worker.CANNOT_IMPORT:
                    last = end.log.strip().splitlines()[-1]
                    raise ToolchainError(
                        f"nnbisect's own onnxruntime does not load ({last}). Install it again."
                    )
                raise WorkerLostError(f"onnxruntime died ({end.ending.value}, status {end.status})")
            elif time.monotonic() > deadline:
                raise WorkerLostError(f"onnxruntime did not finish in {timeout:.0f} s")
        return json.loads(reply)

    def stop(self) -> None:
        self._cancel.set()
        os.close(self._requests)
        os.close(self._replies)


class Evaluator:
    def __init__(self, sandbox: Sandbox, weights: Weights) -> None:
        self._sandbox, self._weights = sandbox, weights
        self._threads = ThreadPoolExecutor(1)
        self._worker: _Worker | None = None
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def start(self) -> _Worker:
        """Start the worker if it is not running. An early call overlaps its start with other work."""
        if self._worker is None:
            self._worker = _Worker(self._sandbox, self._threads, self._fresh_path())
        return self._worker

    def close(self) -> None:
        self._stop()
        self._threads.shutdown()

    def run(self, model: ModelProto, feeds: Sample, keep: Collection[str], timeout: float) -> Evaluated:
        """Every output's type and shape, with the data of those in `keep`.

        onnxruntime holds an output until the run ends, so for any other tensor it is asked only for the shape.
        """
        outputs = [output.name for output in model.graph.output]
        with self._lock, self._sandbox.scratch() as folder:
            request = self._feeding(feeds, folder)
            reply = self._ask(model, folder, request if set(outputs) <= set(keep) else {}, timeout)
            types = {name: parse_type(text) for name, text in reply["types"].items()}
            dtypes = {name: dtype_of(kind) for name, kind in types.items() if kind_of(kind) == "tensor"}
            exotic = {name for name, dtype in dtypes.items() if dtype is None or not is_native(dtype)}
            measured = {name for name in dtypes if name not in keep} - exotic
            if "values" not in reply:
                reply = self._ask(_with_outputs_changed(model, exotic, measured), folder, request, timeout)
        values = _values_in(reply)
        for name in (*exotic, *measured):
            given, dtype = values.pop(name + (_SHAPE if name in measured else _AS_FLOAT)), dtypes[name]
            assert isinstance(given, Value) and dtype is not None
            if name in measured:
                values[name] = Value(dtype, tuple(given.array().tolist()), None)
            else:
                values[name] = Value.of(given.array().astype(dtype))
        return Evaluated(values, {name: kind for name, kind in types.items() if name not in dtypes})

    @contextlib.contextmanager
    def holding(self, model: ModelProto, weights: Weights | None = None) -> Iterator[Infer]:
        """Keep a model loaded for many inferences. `weights` has its data, if the workspace does not."""
        with self._sandbox.scratch() as folder:
            path = folder / "model.onnx"
            Layout(model.SerializeToString(), weights or self._weights).write(path)

            def infer(feeds: Sample) -> dict[str, Array]:
                with self._lock:
                    request = {**self._feeding(feeds, folder), "model": str(path), "hold": True}
                    reply = self._request(request, _LOAD_TIMEOUT)
                if "values" not in reply:
                    raise EvaluationError("an output has a type that numpy lacks")
                values = _values_in(reply).items()
                return {name: value.array() for name, value in values if isinstance(value, Value)}

            try:
                yield infer
            finally:
                with self._lock, contextlib.suppress(EvaluationError):
                    if self._worker:
                        self._request({"release": str(path)}, _LOAD_TIMEOUT)

    def loads(self, model: ModelProto) -> bool:
        """Whether onnxruntime takes the model as it is declared, before any input."""
        with self._lock, self._sandbox.scratch() as folder:
            try:
                self._ask(model, folder, {}, _LOAD_TIMEOUT)
            except EvaluationError:
                return False
        return True

    @cached_property
    def defined_ops(self) -> frozenset[tuple[str, str]]:
        """The domain and the name of each op that onnxruntime has a schema for."""
        with self._lock:
            return frozenset(map(tuple, self.start().ask({"list_ops": True}, _LOAD_TIMEOUT).get("ops", ())))

    def _feeding(self, feeds: Sample, folder: Path) -> worker.Json:
        with (folder / "feeds").open("wb") as file:
            packed = {name: _pack(datum, file) for name, datum in feeds.items()}
        return {"feeds": packed, "pack": str(self._fresh_path())}

    def _ask(self, model: ModelProto, folder: Path, request: worker.Json, timeout: float) -> worker.Json:
        Layout(model.SerializeToString(), self._weights).write(folder / "model.onnx")
        return self._request({**request, "model": str(folder / "model.onnx")}, timeout)

    def _request(self, request: worker.Json, timeout: float) -> worker.Json:
        try:
            reply = self.start().ask(request, timeout)
        except BaseException:
            self._stop()
            raise
        if reply.get("errno"):
            raise OSError(reply["errno"], os.strerror(reply["errno"]), str(self._sandbox.root))
        if "error" in reply:
            raise from_onnxruntime(reply["error"])
        return reply

    def _stop(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None

    def _fresh_path(self) -> Path:
        return self._sandbox.root / f"reference{next(self._numbers)}"


def _with_outputs_changed(
    model: ModelProto, exotic: Collection[str], measured: Collection[str]
) -> ModelProto:
    """Return the `measured` outputs' shapes in their place, and the `exotic` ones as floats.

    onnxruntime cannot return a bfloat16, 8-bit float or 4-bit tensor.
    """
    changed = ModelProto.FromString(model.SerializeToString())
    if not any(opset.domain in ("", "ai.onnx") for opset in changed.opset_import):
        changed.opset_import.add(version=_ANY_OPSET)
    for output in changed.graph.output:
        name = output.name
        if name in measured:
            output.name += _SHAPE
            changed.graph.node.append(helper.make_node("Shape", [name], [output.name]))
        elif name in exotic:
            output.name += _AS_FLOAT
            changed.graph.node.append(helper.make_node("Cast", [name], [output.name], to=TensorProto.FLOAT))
    return changed


def _pack(datum: Datum, file: IO[bytes]) -> worker.Json:
    if isinstance(datum, tuple):
        return {"items": [_pack(item, file) for item in datum]}
    if datum is not None and isinstance(datum.data, Span):
        place = {"path": str(datum.data.file.path), "offset": datum.data.offset}
        return {"dtype": datum.dtype.name, "shape": datum.shape, **place}
    return worker.pack(datum.array() if datum else None, file)


def _values_in(reply: worker.Json) -> dict[str, Datum]:
    files = {path: File(Path(path), temporary=True) for path in reply["files"]}
    contents = {path: file.whole().read() for path, file in files.items() if file.size <= _SMALL_PACK}
    return {name: _unpack(entry, files, contents) for name, entry in reply["values"].items()}


def _unpack(entry: worker.Json, files: Mapping[str, File], contents: Mapping[str, bytes]) -> Datum:
    if entry is None:
        return None
    if "items" in entry:
        items = (_unpack(item, files, contents) for item in entry["items"])
        return tuple(item for item in items if isinstance(item, Value))
    if "strings" in entry:
        return Value.of(worker.unpack(entry))
    value, path, offset = (
        Value(np.dtype(entry["dtype"]), tuple(entry["shape"]), None),
        entry["path"],
        entry["offset"],
    )
    if path in contents:
        return Value.of(np.frombuffer(contents[path], value.dtype, value.size, offset).reshape(value.shape))
    return Value(value.dtype, value.shape, Span(files[path], offset, value.nbytes))
