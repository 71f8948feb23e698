"""For each number of layers, the set whose widening removes the most noise, as far as two greedy searches find."""

from collections.abc import Iterator, Mapping

from bisect_nn.layerwise.layers import Link


def frontier(noises: Mapping[Link, float]) -> list[frozenset[int]]:
    """Sets of layers, each larger and quieter than the last. The first is empty, and the last has every layer."""
    links_at: dict[int, list[Link]] = {}
    for link in noises:
        for layer in link.layers:
            links_at.setdefault(layer, []).append(link)

    def left(wide: frozenset[int]) -> float:
        return sum(noise for link, noise in noises.items() if not link.layers <= wide)

    every = frozenset(links_at)
    found = {frozenset[int](), *_growing(noises, links_at), *_shrinking(noises, links_at)}
    sets: list[frozenset[int]] = []
    least = float("inf")
    for _, noise, layers in sorted((len(wide), left(wide), sorted(wide)) for wide in found):
        if noise < least:
            sets.append(frozenset(layers))
            least = noise
    return sets if sets[-1] == every else [*sets, every]


def one_fewer(noises: Mapping[Link, float], wide: frozenset[int]) -> list[frozenset[int]]:
    """The set without each of its layers, those that add the least noise first."""
    costs = dict.fromkeys(sorted(wide), 0.0)
    for link, noise in noises.items():
        for layer in link.layers if link.layers <= wide else ():
            costs[layer] += noise
    return [wide - {layer} for layer in sorted(costs, key=costs.__getitem__)]


def _growing(noises: Mapping[Link, float], links_at: Mapping[int, list[Link]]) -> Iterator[frozenset[int]]:
    """Widen the link that removes the most noise for each layer that it takes."""
    wide = frozenset[int]()

    def worth(link: Link) -> float:
        new, after = link.layers - wide, link.layers | wide
        closed = dict.fromkeys(
            other for layer in sorted(new) for other in links_at[layer] if other.layers <= after
        )
        return sum(noises[other] for other in closed) / len(new)

    worths = {link: worth(link) for link in noises}
    while worths:
        new = max(worths, key=worths.__getitem__).layers - wide
        wide |= new
        yield wide
        near = {layer for one in new for link in links_at[one] for layer in link.layers}
        for link in {link for layer in near for link in links_at[layer] if link in worths}:
            if link.layers <= wide:
                del worths[link]
            else:
                worths[link] = worth(link)


def _shrinking(noises: Mapping[Link, float], links_at: Mapping[int, list[Link]]) -> Iterator[frozenset[int]]:
    """Start with all wide, and narrow the layer that adds the least noise."""
    wide = frozenset(links_at)

    def cost(layer: int) -> float:
        return sum(noises[link] for link in links_at[layer] if link.layers <= wide)

    costs = {layer: cost(layer) for layer in links_at}
    while costs:
        yield wide
        narrowed = min(costs, key=costs.__getitem__)
        wide -= {narrowed}
        del costs[narrowed]
        costs.update({layer: cost(layer) for link in links_at[narrowed] for layer in link.layers & wide})
