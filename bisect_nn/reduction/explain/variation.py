"""One change to the reduced model, and the check that its model differs in nothing else."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from bisect_nn.bundle.explanation import Topic
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.printing import printable
from bisect_nn.reduction.explain.differences import Aspect, differences

_ATTRIBUTES = {Aspect.ATTRIBUTE, Aspect.SIZE_ATTRIBUTE, Aspect.TYPE_ATTRIBUTE}
_REFITTED = {Aspect.SHAPE, Aspect.SHAPE_OPERAND, Aspect.SIZE_ATTRIBUTE, Aspect.INDICES}
_CONTENTS = {Aspect.VALUES, Aspect.INDICES, Aspect.ATTRIBUTE}
_NAMED = 3

# For each topic, what may differ about the things that a variation names, and what may follow anywhere.
_MAY_DIFFER: dict[Topic, tuple[set[Aspect], set[Aspect]]] = {
    Topic.SIZE: ({Aspect.SHAPE, Aspect.SHAPE_OPERAND}, _REFITTED),
    Topic.ATTRIBUTE: ({*_ATTRIBUTES, Aspect.VALUES, Aspect.SHAPE}, _REFITTED),
    Topic.OPERAND: ({Aspect.WIRING, Aspect.LEAF, *_CONTENTS}, _REFITTED),
    Topic.OUTPUT: ({Aspect.OUTPUT, Aspect.WIRING, Aspect.DECLARED, Aspect.LEAF}, set()),
    Topic.DECLARED_SHAPE: ({Aspect.DECLARED, Aspect.DECLARATION}, set()),
    Topic.DTYPE: ({Aspect.DTYPE}, {Aspect.TYPE_ATTRIBUTE}),
    Topic.WEIGHTS: (_CONTENTS, set()),
    Topic.INPUTS: (_CONTENTS, set()),
    Topic.NAMES: (set(), set()),
    Topic.OPSET: ({Aspect.OPSET}, {*_ATTRIBUTES, Aspect.WIRING, Aspect.SHAPE_OPERAND, Aspect.LEAF}),
    Topic.OP: ({Aspect.OP, Aspect.LEAF, *_ATTRIBUTES}, set()),
    Topic.NODE: (set(Aspect) - {Aspect.OPSET, Aspect.DECLARATION}, set()),
}


@dataclass(frozen=True)
class Variation:
    """The reduced model with something changed."""

    topic: Topic
    text: str
    model: Candidate | None
    """None if the change makes no valid model, and so cannot be tried."""
    about: Collection[str] | None = None
    """The subjects of the differences that `text` states. None if it is about the whole model."""
    removal: bool = False
    """True if it takes something away, and False if it puts one value in place of another."""
    several: bool = False
    """True if it changes several things at once."""

    def checked(self, reduced: Candidate) -> "Variation | None":
        """This variation, with any tensor that was resized to fit named in its text.

        None if its model lacks the stated difference, or has one that does not follow from it.
        """
        if self.model is None:
            return None
        own, following = _MAY_DIFFER[self.topic]
        found = differences(reduced, self.model)
        stated = {
            one for one in found if one.aspect in own and (self.about is None or one.subject in self.about)
        }
        if (own and not stated) or any(one.aspect not in following for one in found - stated):
            return None
        if resized := sorted(one.subject for one in found - stated if one.aspect is Aspect.SHAPE):
            more = f" and {len(resized) - _NAMED} more" if len(resized) > _NAMED else ""
            names = ", ".join(map(printable, resized[:_NAMED]))
            return replace(self, text=f"{self.text} (with {names}{more} resized to fit)")
        return self
