"""The mapping between a model's present names and the original's."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Renaming:
    """Maps the original's names to the present ones, where they differ."""

    tensors: Mapping[str, str] = field(default_factory=dict)
    nodes: Mapping[str, str] = field(default_factory=dict)
    others: Mapping[str, str] = field(default_factory=dict)
    """The names of graphs, dimensions, functions, custom ops and their domains."""
    lifted: Mapping[str, str] = field(default_factory=dict)
    """The original name of each tensor that needed another to leave its subgraph.

    This one maps from the present names, since several subgraphs may have used the same name.
    """

    def backwards(self) -> "Renaming":
        """The inverse mapping, from the present names to the original's."""
        tables = self.tensors, self.nodes, self.others
        tensors, nodes, others = ({new: old for old, new in table.items()} for table in tables)
        return Renaming({**tensors, **self.lifted}, nodes, others)

    def then(self, later: "Renaming") -> "Renaming":
        """This renaming followed by another."""
        pairs = (self.tensors, later.tensors), (self.nodes, later.nodes), (self.others, later.others)
        back, reused = self.backwards().tensors, set(later.tensors.values()) - set(later.tensors)
        lifted = {
            later.tensors.get(name, name): old for name, old in self.lifted.items() if name not in reused
        }
        lifted.update({name: back.get(old, old) for name, old in later.lifted.items()})
        tensors, nodes, others = (_composed(first, second) for first, second in pairs)
        return Renaming(tensors, nodes, others, lifted)

    def cache_key(self) -> str:
        """Stored runs are found by this text, so it must stay as it is whatever becomes of the class."""
        return f"Renaming(tensors={self.tensors!r}, nodes={self.nodes!r}, others={self.others!r})"


def _composed(first: Mapping[str, str], then: Mapping[str, str]) -> dict[str, str]:
    """A name that `then` gives anew was free, so what `first` had called so is gone from the model."""
    reached, reused = set(first.values()), set(then.values()) - set(then)
    return {
        **{old: new for old, new in then.items() if old not in reached},
        **{o: then.get(n, n) for o, n in first.items() if n not in reused},
    }
