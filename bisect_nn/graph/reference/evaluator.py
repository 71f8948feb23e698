"""Run models on the reference worker."""

import itertools
import json
import os
import select
import sys
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import psutil
from onnx import ModelProto, TensorProto, TypeProto, helper

from bisect_nn.errors import ToolchainError
from bisect_nn.graph.io.save import Layout
from bisect_nn.graph.ir.types import dtype_of, parse_type
from bisect_nn.graph.ir.values import Datum, Sample, Value
from bisect_nn.graph.ir.weights import Weights
from bisect_nn.graph.reference import worker
from bisect_nn.graph.reference.errors import EvaluationError, WorkerLostError, from_onnxruntime
from bisect_nn.graph.storage.spans import File, Span
from bisect_nn.sandbox import Command, Finished, Sandbox
from bisect_nn.sandbox.client import own_environment

_SMALL_PACK = 1 << 16
_LOAD_TIMEOUT = 600
_AS_FLOAT = ":as_float"


@dataclass(frozen=True)
class Evaluated:
    values: dict[str, Datum]
    types: dict[str, TypeProto]
    """The types of sequences, optionals and maps, which cannot be told from their values."""
    stored_bytes: int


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
            {**own_environment(), "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"},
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

    def run(
        self, model: ModelProto, feeds: Sample, keep: Collection[str], room: int, timeout: float
    ) -> Evaluated:
        """Every output's type and shape, with the data of those in `keep` and of others up to `room` bytes."""
        with self._lock, self._sandbox.scratch() as folder:
            path = self._fresh_path()
            with (folder / "feeds").open("wb") as file:
                packed = {name: _pack(datum, file) for name, datum in feeds.items()}
            request = {"feeds": packed, "keep": list(keep), "room": room, "pack": str(path)}
            reply = self._ask(model, folder, request, timeout)
            exotic = {name: dtype_of(parse_type(text)) for name, text in reply.get("exotic", {}).items()}
            if exotic:
                request["keep"] = [*keep, *(name + _AS_FLOAT for name in exotic)]
                reply = self._ask(_with_float_outputs(model, exotic), folder, request, timeout)
        pack = File(path, temporary=True)
        content = pack.whole().read() if pack.size <= _SMALL_PACK else None
        values = {name: _unpack(entry, pack, content) for name, entry in reply["values"].items()}
        for name, dtype in exotic.items():
            widened = values.pop(name + _AS_FLOAT)
            assert isinstance(widened, Value)
            values[name] = Value.of(widened.array().astype(dtype))
        return Evaluated(values, {name: parse_type(text) for name, text in reply["types"].items()}, pack.size)

    def loads(self, model: ModelProto) -> bool:
        """Whether onnxruntime takes the model as it is declared, before any input."""
        with self._lock, self._sandbox.scratch() as folder:
            try:
                self._ask(model, folder, {"load_only": True}, _LOAD_TIMEOUT)
            except EvaluationError:
                return False
        return True

    def _ask(self, model: ModelProto, folder: Path, request: worker.Json, timeout: float) -> worker.Json:
        Layout(model.SerializeToString(), self._weights).write(folder / "model.onnx")
        try:
            reply = self.start().ask({**request, "model": str(folder / "model.onnx")}, timeout)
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


def _with_float_outputs(model: ModelProto, names: Collection[str]) -> ModelProto:
    """Cast these outputs to float, since onnxruntime cannot return a bfloat16, 8-bit float or 4-bit tensor."""
    widened = ModelProto.FromString(model.SerializeToString())
    for output in widened.graph.output:
        if output.name in names:
            cast = helper.make_node("Cast", [output.name], [output.name + _AS_FLOAT], to=TensorProto.FLOAT)
            widened.graph.node.append(cast)
            output.name += _AS_FLOAT
    return widened


def _pack(datum: Datum, file: IO[bytes]) -> worker.Json:
    if isinstance(datum, tuple):
        return {"items": [_pack(item, file) for item in datum]}
    if datum is not None and isinstance(datum.data, Span):
        place = {"path": str(datum.data.file.path), "offset": datum.data.offset}
        return {"dtype": datum.dtype.name, "shape": datum.shape, **place}
    return worker.pack(datum.array() if datum else None, file)


def _unpack(entry: worker.Json, pack: File, content: bytes | None) -> Datum:
    if entry is None:
        return None
    if "items" in entry:
        items = (_unpack(item, pack, content) for item in entry["items"])
        return tuple(item for item in items if isinstance(item, Value))
    if "strings" in entry:
        return Value.of(worker.unpack(entry))
    value = Value(np.dtype(entry["dtype"]), tuple(entry["shape"]), None)
    if "offset" not in entry:
        return value
    if content is not None:
        return Value.of(np.frombuffer(content, value.dtype, value.size, entry["offset"]).reshape(value.shape))
    return Value(value.dtype, value.shape, Span(pack, entry["offset"], value.nbytes))
