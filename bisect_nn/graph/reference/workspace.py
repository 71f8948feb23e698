"""The weight store and the reference evaluator that all the candidates of one reduction share."""

from contextlib import AbstractContextManager
from pathlib import Path
from types import TracebackType

from bisect_nn.graph.ir.weights import Weights
from bisect_nn.graph.reference.evaluator import Evaluator
from bisect_nn.sandbox import Sandbox


class Workspace:
    """Candidates point into its scratch files, so they are usable only while it is open."""

    def __init__(self) -> None:
        self._sandbox = Sandbox()
        self.weights = Weights(self._sandbox.root)
        self.evaluator = Evaluator(self._sandbox, self.weights)

    def scratch(self) -> AbstractContextManager[Path]:
        """A folder that goes away with the workspace at the latest, even if nnbisect is killed."""
        return self._sandbox.scratch()

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.evaluator.close()
        self._sandbox.close()
