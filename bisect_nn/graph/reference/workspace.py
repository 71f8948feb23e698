"""The weight store and the reference evaluator that all the candidates of one reduction share."""

import tempfile
from contextlib import AbstractContextManager, closing
from pathlib import Path
from types import TracebackType

from bisect_nn.graph.ir.weights import Weights
from bisect_nn.graph.reference.evaluator import Evaluator
from bisect_nn.sandbox import Command, Finished, Sandbox


class Workspace:
    """Candidates point into its scratch files, so they are usable only while it is open."""

    def __init__(self) -> None:
        self._sandbox = Sandbox()
        self.weights = Weights(self._sandbox.root)
        self.evaluator = Evaluator(self._sandbox, self.weights)

    def scratch(self) -> AbstractContextManager[Path]:
        """A folder that goes away with the workspace at the latest, even if nnbisect is killed."""
        return self._sandbox.scratch()

    def lasting_folder(self) -> Path:
        """A folder that stays as long as the workspace."""
        return Path(tempfile.mkdtemp(dir=self._sandbox.root))

    def run(self, command: Command) -> Finished:
        """Run a tool in a sandbox of its own, since the reference occupies the workspace's."""
        with closing(Sandbox()) as sandbox:
            return sandbox.run(command)

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.evaluator.close()
        self._sandbox.close()
