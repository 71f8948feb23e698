"""How many tries a search may make. Stored runs count too, so that a resumed search makes the very same ones."""

from dataclasses import dataclass

_FOR_ONE_REMEDY = 2


class OutOfTries(Exception):
    """The search has made as many tries as it may."""


@dataclass
class Tries:
    in_all: int
    whole: int
    """How many of them may be on the whole model."""
    locations: int
    """How many failures may be located, which takes runs of its own."""
    kept_back: int = 0
    """What is left for later strategies."""

    def keep_back(self, later_strategies: int) -> None:
        """Each later strategy can try a remedy, unless the present one, which is likelier, then cannot."""
        self.kept_back = max(min(_FOR_ONE_REMEDY * later_strategies, self.in_all - _FOR_ONE_REMEDY), 0)

    def spend(self, whole: bool) -> None:
        """A screening is of use only if a try of the whole model can follow it."""
        if self.in_all - self.kept_back < (1 if whole else _FOR_ONE_REMEDY) or not self.whole:
            raise OutOfTries
        self.in_all -= 1
        self.whole -= whole

    @property
    def are_spent(self) -> bool:
        return not (self.in_all and self.whole)
