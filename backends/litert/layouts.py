"""Which outputs onnx2tf has left with their channels last. It does so for some, and does not say which."""

import contextlib
from typing import Any, List

from driverkit import Job


def channels_last(job: Job, outputs: List[Any]) -> List[int]:
    """The positions of those outputs. A shape that fits both ways is settled by onnxruntime's values."""
    import numpy as np

    found = []
    expected: List[Any] = []
    for at, (tensor, output) in enumerate(zip(job.outputs, outputs)):
        if output.ndim < 3 or list(np.moveaxis(output, -1, 1).shape) != tensor.shape:
            continue
        if list(output.shape) == tensor.shape:
            expected = expected or _on_onnxruntime(job)
            if not expected or _error(output, expected[at]) <= _error(
                np.moveaxis(output, -1, 1), expected[at]
            ):
                continue
        found.append(at)
    return found


def _on_onnxruntime(job: Job) -> List[Any]:
    with contextlib.suppress(Exception):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        return list(onnxruntime.InferenceSession(job.model, options).run(None, job.feeds()))
    return []


def _error(one: Any, other: Any) -> float:
    import numpy as np

    return float(np.nansum(np.abs(one.astype(float) - other.astype(float))))
