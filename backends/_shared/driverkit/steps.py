"""A driver whose steps are lines of the vendor's own Python. The lines that run are also the bundle's plain script."""

import linecache
import sys
from typing import Any, Callable, Dict, List, Optional

from driverkit.job import Job, Tensor
from driverkit.stops import NullBuild, Undecided
from driverkit.tools import run_tool

_FILE = "<steps>"


class Steps:
    """Put names and options into the lines with `repr`. `steps["name"]` is a variable that they have set."""

    def __init__(self, job: Job, *imports: str) -> None:
        self._job = job
        self._lines: List[str] = []
        self._variables: Dict[str, Any] = {}
        self.run("import numpy as np", *imports)
        job.script("")

    def __getitem__(self, name: str) -> Any:
        return self._variables[name]

    def stage(self, name: str, *lines: str) -> None:
        """Begin a stage. The report shows its last line as the command."""
        self._job.stage(name)
        self._job.command([lines[-1].strip()])
        self.run(*lines)

    def run(self, *lines: str) -> None:
        self._job.script(*lines)
        exec(self._compiled("\n".join(lines), "exec"), self._variables)

    def value(self, expression: str) -> Any:
        """Evaluate an expression. The script does so too, since that may be where it fails."""
        self.run("value = " + expression)
        return self["value"]

    def tool(self, stage: str, argv: List[str]) -> None:
        """A stage that is one program, from the interpreter's own environment."""
        self._job.stage(stage)
        self._job.script(
            "import subprocess, sys",
            "status = subprocess.call({})".format(argv),
            "if status: sys.exit(status if status > 0 else 128 - status)",
        )
        run_tool(self._job, argv)

    def require(self, condition: str, lack: str) -> None:
        """End as a null build unless the expression holds."""
        self._job.script("assert {}, {!r}".format(condition, lack))
        if not eval(self._compiled(condition, "eval"), self._variables):
            raise NullBuild(lack)

    def read_inputs(self) -> None:
        """Set `names` and `inputs`, in graph order."""
        if any(tensor.kind != "tensor" for tensor in self._job.inputs):
            raise Undecided("not exercised: this toolchain takes only tensors as inputs")
        self.run(
            "names, sample = {}, np.load('inputs.npz')".format([tensor.name for tensor in self._job.inputs]),
            "inputs = [sample[name] for name in names]",
        )

    def infer(self, expression: str, conform: Optional[Callable[[Tensor, Any], Any]] = None) -> None:
        """Hand back what `expression` gives: the outputs in graph order, with None for one that cannot be read."""
        job = self._job
        job.script(inference=expression)
        code = self._compiled(expression, "eval")
        for _ in job.inferences():
            results = list(eval(code, self._variables))
            if len(results) != len(job.outputs):
                raise NullBuild("the toolchain did not return every output of the model")
            job.outputs_dropped([tensor.name for tensor, one in zip(job.outputs, results) if one is None])
            pairs = [(tensor, one) for tensor, one in zip(job.outputs, results) if one is not None]
            job.save_outputs(
                {
                    tensor.name: _like(tensor, conform(tensor, one) if conform else one)
                    for tensor, one in pairs
                }
            )

    def _compiled(self, text: str, mode: str) -> Any:
        """The text is numbered after all that came before, so that a traceback shows its lines."""
        code = compile("\n" * len(self._lines) + text, _FILE, mode)
        self._lines += [line + "\n" for line in text.split("\n")]
        linecache.cache[_FILE] = (0, None, self._lines, _FILE)
        sys.stdout.flush()
        return code


def _like(tensor: Tensor, value: Any) -> Any:
    """Many runtimes hold a scalar as one element."""
    return value.reshape(()) if tensor.shape == [] and getattr(value, "size", 0) == 1 else value
