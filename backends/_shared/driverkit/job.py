"""One request from nnbisect, and the events and outputs that answer it."""

import contextlib
import hashlib
import json
import os
import re
import time
import zipfile
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set

from driverkit.stops import Undecided

# The seconds that a driver needs to start and to end, which its own clock does not see.
_ENDING = 0.5


class Tensor(NamedTuple):
    name: str
    dtype: str  # numpy's name for it, or "string", "bfloat16", "int4"...
    onnx_type: int
    shape: Optional[List[int]]  # the real shape, where it is known
    kind: str  # "tensor", "sequence" or "optional"


class CpuNode(NamedTuple):
    name: str  # as the toolchain has it; nnbisect looks for the model's node behind it
    op_type: str
    reason: str = ""  # in the vendor's own words
    position: Optional[int] = None  # among the graph's nodes that are not Constant, for a node with no name


def _expanded(content: Any) -> Any:
    """A bundle's request has `${NNBISECT_FILE1}` and so on in place of the user's paths."""
    if isinstance(content, dict):
        return {key: _expanded(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_expanded(item) for item in content]
    if isinstance(content, str):
        variable = r"\$\{(NNBISECT_(?:FILE|WORD)\d+)\}"
        return re.sub(variable, lambda found: os.environ.get(found.group(1), ""), content)
    return content


class Job:
    """Files named by the request lie in the working directory, which is the driver's to write in."""

    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            request = json.load(file)
        self.backend: str = request["backend"]
        self.settings: Dict[str, Any] = request["settings"]
        self.options: Dict[str, Any] = _expanded(request["options"])
        self.locate_only: bool = request.get("locate_only", False)
        self.compile_only: bool = request.get("stop_after") == "compile"
        self.model: str = os.path.abspath("model.onnx")
        self.node_count: int = request.get("node_count", 0)
        self.inputs = [Tensor(**entry) for entry in request.get("inputs", [])]
        self.outputs = [Tensor(**entry) for entry in request.get("outputs", [])]
        self.run_cmd: Optional[List[str]] = _expanded(request.get("run_cmd"))
        # The device comes from the environment, so that a bundle holds no serial or host name.
        self.device: Optional[str] = os.environ.get("NNBISECT_DEVICE") or None
        self.repeat: int = request.get("repeat", 1)
        self._inference = 0
        self._results: Set[bytes] = set()
        self._calibration: List[str] = request.get("calibration", [])
        self._timeout: float = request.get("timeout", 3600)
        # A driver that restarts itself keeps its process id and its environment, and so its deadline.
        variable = "NNBISECT_STARTED_{}".format(os.getpid())
        self._started = float(os.environ.setdefault(variable, str(time.monotonic())))
        self._events = os.path.abspath("events.jsonl")
        self._folder = os.getcwd()
        self._stage = "setup"

    def seconds_left(self) -> float:
        """The time until nnbisect stops the driver."""
        return self._timeout - (time.monotonic() - self._started)

    def emit(self, event: str, **fields: Any) -> None:
        """Append one event. It is on disk when this returns, so a crash cannot lose it."""
        with open(self._events, "a", encoding="utf-8") as file:
            file.write(json.dumps(dict(fields, event=event)) + "\n")

    def stage(self, name: str) -> None:
        self._stage = name
        self.emit("stage", name=name)

    @contextlib.contextmanager
    def aside(self, name: str) -> Iterator[None]:
        """A short stage inside the present one. Only a crash or an exception in it is reported under its name."""
        self.emit("stage", name=name, aside=True)
        yield
        self.stage(self._stage)

    def version(self, text: str) -> None:
        self.emit("version", text=text)

    def command(self, argv: List[str]) -> None:
        """Record a command line, or a library call spelled as one word, for the report."""
        self.emit("command", argv=argv)

    def script(self, *lines: str, shell: bool = False, inference: str = "") -> None:
        """Add the step that comes next to the bundle's plain script, in the vendor's own terms.

        The lines are Python, or with `shell` a shell's. `inference` is a Python expression that infers once and
        gives the outputs in graph order. The script then ends with it, repeated and checked as the failure needs.
        """
        self.emit("script", lines=lines, shell=shell, inference=inference)

    def share(self, path: str, what: str = "") -> None:
        """Offer a file or folder of the working directory for the bundle.

        `what` describes it in the report. Without that, it goes in only with the plain script, which reads it.
        """
        self.emit("share", path=os.path.relpath(path, self._folder), what=what)

    def quantized(self, path: str) -> None:
        """Hand over the ONNX model that the quantizer made, so that nnbisect can run the same one on the CPU."""
        self.emit("quantized", path=os.path.relpath(path, self._folder))

    def offloaded(
        self, count: int, total: int, partitions: Optional[int] = None, cpu: Sequence[CpuNode] = ()
    ) -> None:
        """Record how many nodes reached the accelerator, and stop as not exercised if none did.

        `partitions` is the number of separate graphs that the accelerator runs, and `cpu` lists the other nodes.
        """
        nodes = [CpuNode(*node)._asdict() for node in cpu]
        self.emit("offloaded", count=count, total=total, partitions=partitions, cpu=nodes)
        if count == 0:
            raise Undecided("not exercised: no node reached the accelerator")

    def outputs_dropped(self, names: List[str]) -> None:
        """Record outputs that the vendor's converter removed, so that they are not taken for wrong ones."""
        if names:
            self.emit("outputs_dropped", names=list(names))

    def feeds(self) -> Dict[str, Any]:
        """The input sample, by name and in graph order."""
        return self._read("inputs.npz")

    def calibration(self) -> List[Dict[str, Any]]:
        """Samples for a quantizer: the user's, or else the input sample alone."""
        return [self._read(name) for name in self.calibration_files()]

    def calibration_files(self) -> List[str]:
        """The names of the .npz files that hold those samples, here and in a bundle."""
        return self._calibration or ["inputs.npz"]

    def inferences(self) -> Iterator[int]:
        """Count the inferences of `--repeat` from 0. Infer once for each, in one session, and save each result.

        A driver that never calls this is started again for each inference.
        """
        if self.repeat > 1:
            self.emit("inferences")
        return self._counted()

    def _counted(self) -> Iterator[int]:
        slowest = 0.0
        for number in range(self.repeat):
            # Many good inferences that outlast the timeout must not pass for a hang.
            if number and self.seconds_left() < 2 * slowest + _ENDING:
                message = "the timeout left time for only {} of {} repeats. Raise --timeout"
                raise Undecided(message.format(number, self.repeat))
            self._inference, started = number, time.monotonic()
            yield number
            slowest = max(slowest, time.monotonic() - started)

    def save_outputs(self, outputs: Dict[str, Any]) -> None:
        """Hand back results by ONNX name, in ONNX layout. Only arrays of numbers are kept."""
        import numpy as np

        arrays = {
            name: value
            for name, value in outputs.items()
            if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"
        }
        if self.repeat > 1 and not self._is_new(arrays) and self._inference:
            return
        file = "outputs-{}.npz".format(self._inference + 1) if self._inference else "outputs.npz"
        with zipfile.ZipFile(os.path.join(self._folder, file), "w") as archive:
            for name, value in arrays.items():
                with archive.open(name + ".npy", "w", force_zip64=True) as member:
                    np.save(member, value, allow_pickle=False)

    def _is_new(self, arrays: Dict[str, Any]) -> bool:
        """Whether no earlier inference gave this result. Most give the same, which need be compared only once."""
        digest = hashlib.sha256()
        for name, value in arrays.items():
            digest.update(ascii((name, value.dtype, value.shape)).encode())
            digest.update(value.tobytes())
        known = digest.digest() in self._results
        self._results.add(digest.digest())
        return not known

    def _read(self, name: str) -> Dict[str, Any]:
        import numpy as np

        feeds: Dict[str, Any] = {}
        with np.load(os.path.join(self._folder, name), allow_pickle=False) as archive:
            for tensor in self.inputs:
                if tensor.kind == "sequence":
                    keys = ("{}[{}]".format(tensor.name, i) for i in range(len(archive.files)))
                    feeds[tensor.name] = [archive[key] for key in keys if key in archive.files]
                else:
                    feeds[tensor.name] = archive[tensor.name] if tensor.name in archive.files else None
        return feeds
