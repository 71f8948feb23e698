"""Shrink an ONNX model that breaks a toolchain to a small repro that is safe to post."""

from typing import TYPE_CHECKING, Any

from bisect_nn.errors import InputError, NnbisectError, NoFailureError, ToolchainError
from bisect_nn.version import __version__

if TYPE_CHECKING:
    from bisect_nn.api import accuracy, fix, reduce, replay, run
    from bisect_nn.failure import Kind, Signature
    from bisect_nn.failure.accuracy import Accuracy, Fault
    from bisect_nn.failure.offload import CpuNode, Offload
    from bisect_nn.layerwise.result import AccuracyReport, Layer, Widening
    from bisect_nn.reduction.result import Culprit, Interrupted, OtherFailure, Reduction
    from bisect_nn.shipping.result import Fix, FixStep
    from bisect_nn.toolchain.pinning import Pinned
    from bisect_nn.toolchain.run_once import RunResult

__all__ = [
    "Accuracy",
    "AccuracyReport",
    "CpuNode",
    "Culprit",
    "Fault",
    "Fix",
    "FixStep",
    "InputError",
    "Interrupted",
    "Kind",
    "Layer",
    "NnbisectError",
    "NoFailureError",
    "Offload",
    "OtherFailure",
    "Pinned",
    "Reduction",
    "RunResult",
    "Signature",
    "ToolchainError",
    "Widening",
    "__version__",
    "accuracy",
    "fix",
    "reduce",
    "replay",
    "run",
]


def __getattr__(name: str) -> Any:
    # The API is imported on first use, so that the sandbox's helper processes and `--help` start without
    # loading onnx.
    if name in __all__:
        from bisect_nn import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
