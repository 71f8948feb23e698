"""The process in which onnxruntime computes reference values. It may crash, so it runs in the sandbox.

Requests and replies are lines of JSON on two named pipes, and values lie in files. It stays up between
requests, because importing onnxruntime takes far longer than running a small model.
"""

import json
import sys
import traceback
from typing import IO, Any

import numpy as np

Json = Any
CANNOT_IMPORT = 3
"""The exit status when onnxruntime does not load."""
_OWN_FILE = 1 << 20
"""A value of this many bytes gets a file of its own, which can be deleted when the value is dropped."""
NUMPY_TYPES = "float double float16 bool string int8 int16 int32 int64 uint8 uint16 uint32 uint64"


def pack(value: Any, file: IO[bytes]) -> Json:
    """Describe a value, and append its data to `file`."""
    if isinstance(value, list):
        return {"items": [pack(item, file) for item in value if isinstance(item, np.ndarray)]}
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.kind in "OU":
        return {"shape": value.shape, "strings": [str(item) for item in value.ravel()]}
    entry = {"dtype": value.dtype.name, "shape": value.shape, "path": file.name, "offset": file.tell()}
    file.write(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    return entry


def unpack(entry: Json) -> Any:
    if entry is None:
        return None
    if "items" in entry:
        return [unpack(item) for item in entry["items"]]
    if "strings" in entry:
        return np.array(entry["strings"], object).reshape(entry["shape"])
    count = int(np.prod(entry["shape"]))
    return np.fromfile(entry["path"], entry["dtype"], count, offset=entry["offset"]).reshape(entry["shape"])


def open_session(ort: Any, path: str, for_many_runs: bool) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # One thread and a fixed seed give the same values at every start, which the run cache relies on.
    options.intra_op_num_threads = 1
    ort.set_seed(0)
    options.enable_cpu_mem_arena, options.enable_mem_pattern = for_many_runs, False
    # This order runs a Shape as soon as it can, so that measuring a tensor does not keep it alive.
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_prepacking", "1")
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"], enable_fallback=False)


def evaluate(ort: Any, request: Json, held: dict[str, Any]) -> Json:
    """The outputs' types. Their values come too, if there are feeds and numpy has all the types."""
    path, holds = request["model"], request.get("hold", False)
    session = held.get(path) or open_session(ort, path, holds)
    if holds:
        held[path] = session
    types = {output.name: output.type for output in session.get_outputs()}
    plain = {f"tensor({name})" for name in NUMPY_TYPES.split()}
    if "feeds" not in request or any(text.startswith("tensor") for text in set(types.values()) - plain):
        return {"types": types}
    results = session.run(list(types), {name: unpack(entry) for name, entry in request["feeds"].items()})
    values, files = {}, [request["pack"]]
    with open(files[0], "wb") as shared:
        for name, value in zip(types, results, strict=True):
            if getattr(value, "nbytes", 0) < _OWN_FILE:
                values[name] = pack(value, shared)
                continue
            files.append(f"{shared.name}.{len(files)}")
            with open(files[-1], "wb") as file:
                values[name] = pack(value, file)
    return {"types": types, "values": values, "files": files}


def list_ops(ort: Any) -> Json:
    schemas = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return {"ops": [(schema.domain, schema.name) for schema in schemas]}


def answer(ort: Any, request: Json, held: dict[str, Any]) -> Json:
    """`held` has the sessions that stay open from one request to the next, by their models' paths."""
    if "release" in request:
        held.pop(request["release"], None)
        return {}
    return list_ops(ort) if "list_ops" in request else evaluate(ort, request, held)


def serve(requests: str, replies: str) -> None:
    try:
        import onnxruntime
    except Exception:  # A broken installation can raise anything.
        traceback.print_exc()
        sys.exit(CANNOT_IMPORT)
    onnxruntime.set_default_logger_severity(4)
    held: dict[str, Any] = {}
    with open(requests, encoding="utf-8") as source, open(replies, "w", encoding="utf-8") as sink:
        for line in source:
            try:
                reply = answer(onnxruntime, json.loads(line), held)
            except OSError as error:
                reply = {"error": str(error), "errno": error.errno}
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(reply), file=sink, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
