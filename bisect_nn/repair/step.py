"""A step is plain data, so that it can be repeated on another model. Its kind names the edit that makes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bisect_nn.graph.candidate import Candidate
from bisect_nn.repair.selection import Nodes


@dataclass(frozen=True)
class Step:
    """Its fields are stored in `steps.json`."""

    kind: str
    change: str
    """What it does, for a person."""
    how: Sequence[str] = ()
    """What the edit needs to know, such as the name of a rule or the number of an opset."""
    nodes: Sequence[Nodes] = ()
    options: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """For each option that names a file, the file's text."""
    cost: str = ""
    """Any cost besides added nodes, nodes on the CPU and a change of the numbers, which are measured."""
    cause: str = ""
    """The failure that it was taken against."""


@dataclass(frozen=True)
class Edited:
    """What one step has made of a model."""

    model: Candidate
    touched: Sequence[str] = ()
    """The nodes or tensors that were changed, by name."""
    options: Mapping[str, str] = field(default_factory=dict)
    narrows: str = ""
    """What the model no longer accepts."""
    approximates: bool = False


MakeStep = Callable[[Candidate, Step, Mapping[str, str]], Edited | None]
"""Makes a step on a model, given the backend's options so far. None if the step does not fit it."""
