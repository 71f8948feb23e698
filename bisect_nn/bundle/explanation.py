"""The results of the experiments that find what triggers the failure."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from bisect_nn.failure import Verdict


class Topic(str, Enum):
    """What an experiment changes. The topics are ordered from the smallest change to the largest."""

    SIZE = "size"
    ATTRIBUTE = "attribute"
    OPERAND = "operand"
    OUTPUT = "output"
    DECLARED_SHAPE = "declared shape"
    DTYPE = "dtype"
    WEIGHTS = "weights"
    INPUTS = "input values"
    NAMES = "names"
    OPSET = "opset"
    OP = "op"
    NODE = "node"


@dataclass(frozen=True)
class Experiment:
    """One change to the reduced model, and the verdict on the changed model."""

    topic: Topic
    change: str
    result: Verdict
    detail: str = ""
    """The other failure, or why there is no verdict."""
    removal: bool = False
    """True if the change takes something away, and False if it puts one value in place of another."""


@dataclass(frozen=True)
class Limit:
    """A failing and a passing shape of one tensor. Both were run."""

    tensor: str
    fails_at: str
    passes_at: str

    def __str__(self) -> str:
        return f"fails at {self.fails_at}, passes at {self.passes_at}"


@dataclass(frozen=True)
class Elsewhere:
    """The result of running the reduced model on another toolchain."""

    toolchain: str
    result: str
    """`passes`, `fails` or `no verdict`."""
    detail: str = ""


@dataclass(frozen=True)
class Explanation:
    """All the results of the experiments. They name only parts of the scrubbed model, so they are safe to post."""

    experiments: Sequence[Experiment] = ()
    limits: Sequence[Limit] = ()
    elsewhere: Sequence[Elsewhere] = ()
    passing: str = ""
    """The one change that makes passing.onnx. Empty if no experiment passed."""
    cut_short: bool = False
    """True if the budget or the limit on experiments left some of them out."""
    confirmation: str = ""
    """What the original did with the blamed pattern taken out, or why that was not run, as a sentence."""
    confirmed: bool | None = None
    """True if the original then passed or failed in another way, False if it failed as before, and else None."""


@dataclass(frozen=True)
class Occurrence:
    """A place in the original that has the reduced model's pattern.

    It has the user's names, so it is never posted.
    """

    nodes: Sequence[str]
    result: Verdict | None
    """The verdict on these nodes cut out by themselves, or None if they only look alike and were not run."""
    matches_in_full: bool = False
    """True if they equal a place that fails in ops, attributes, wiring, types, shapes and constant operands."""

    @property
    def counts(self) -> bool:
        """Whether there is reason to say that the failure is here too."""
        return self.result is Verdict.SAME or (self.result is None and self.matches_in_full)
