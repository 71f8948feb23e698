"""Shrink batch, spatial, sequence and channel sizes, and bisect to the limit of those that are needed."""

from collections.abc import Iterable

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.refit import Knob, Refit
from bisect_nn.graph.values import flatten
from bisect_nn.oracle import Oracle
from bisect_nn.search import first, least, minimise

Sizes = dict[Knob, int]

_FLOORS = (1, 2, 3, 4, 5, 7, 8, 16, 32, 64)
_MULTIPLES = (1, 2, 3, 4, 8, 16, 32)
_SMALL = 4
_MAX_KNOBS = 64
# Each candidate holds its own copy of the tensors that were resized.
_REMEMBERED_BYTES = 4 << 20


def shrink_sizes(oracle: Oracle) -> None:
    resize = _Resizer(oracle.best)
    knobs, ask = resize.knobs, oracle.asker(resize)
    if not knobs or len(knobs) > _MAX_KNOBS:
        return
    # A size of 1 is often a special case that the fault is not in, so 2 comes next.
    floor = resize.lowest(knobs, knobs, 1)
    sizes = first(ask, (resize.lowest(knobs, knobs, size) for size in (1, 2)))
    if sizes is None:
        floor = resize.lowest(knobs, knobs, 2)
        lowerable = [knob for knob in knobs if floor[knob] < knobs[knob]]
        needed = minimise(
            lowerable, oracle.asker(lambda keep: resize({**floor, **{k: knobs[k] for k in keep}}))
        )
        sizes = {**floor, **{knob: knobs[knob] for knob in needed}}
    elif sizes == floor:
        return
    for group in _moves(sizes, [knob for knob in knobs if sizes[knob] > 1]):
        sizes = _bisect(oracle, resize, sizes, group)
    _crop_from_the_end(oracle)


class _Resizer:
    """Builds, and remembers, the candidates for sets of sizes. Finding out what is valid costs no runs."""

    def __init__(self, base: Candidate, from_end: bool = False) -> None:
        self._base, self._from_end = base, from_end
        self.knobs = Refit(base, {}).knobs
        self._built: dict[tuple[int, ...], Candidate | None] = {tuple(self.knobs.values()): base}
        self._large: tuple[int, ...] | None = None

    def __call__(self, sizes: Sizes) -> Candidate | None:
        key = tuple(sizes[knob] for knob in self.knobs)
        if key not in self._built:
            if self._large:
                del self._built[self._large]
            refit = Refit(self._base, sizes)
            built = self._built[key] = refit.edit(self._from_end).finish() if refit.fits else None
            self._large = key if built and _bytes_held(built) > _REMEMBERED_BYTES else None
        return self._built[key]

    def lowest(self, sizes: Sizes, knobs: Iterable[Knob], floor: int) -> Sizes:
        """`sizes` with these knobs as near to `floor` as the model allows."""
        knobs = list(knobs)
        for group in (knobs, *_moves(sizes, knobs)):
            for size in (size for size in _FLOORS if floor <= size < max(sizes[knob] for knob in group)):
                if self(lower := {**sizes, **{knob: min(size, sizes[knob]) for knob in group}}):
                    sizes = lower
                    break
        return sizes


def _bytes_held(candidate: Candidate) -> int:
    values = (value for sample in candidate.samples for _, value in flatten(sample))
    return candidate.byte_size + sum(value.size * value.dtype.itemsize for value in values)


def _moves(sizes: Sizes, knobs: list[Knob]) -> list[list[Knob]]:
    """Knobs of equal size together, since two branches may have to agree, and then each alone."""
    equal = [
        [knob for knob in knobs if sizes[knob] == size]
        for size in sorted({sizes[k] for k in knobs}, reverse=True)
    ]
    return [group for group in equal if len(group) > 1] + [
        [k] for k in sorted(knobs, key=lambda k: -sizes[k])
    ]


def _bisect(oracle: Oracle, resize: _Resizer, sizes: Sizes, group: list[Knob]) -> Sizes:
    high = max(sizes[knob] for knob in group)

    def at(size: int) -> Sizes:
        """Rounded down where the model needs a multiple of something."""
        rounded = (size - size % step for step in _MULTIPLES if step <= size)
        options = [{**sizes, **{knob: min(near, sizes[knob]) for knob in group}} for near in rounded]
        return next((option for option in options if resize(option)), options[0])

    # Once one size is at a limit on their product, all are, which one run shows. Limits like powers of two.
    powers = [2**exponent + extra for exponent in range(high.bit_length() - 1, 0, -1) for extra in (0, 1)]
    guesses = [1, high - 1, *powers] if high <= _SMALL else [high - 1, *powers]
    return at(least(1, high, oracle.asker(lambda size: resize(at(size))), guesses))


def _crop_from_the_end(oracle: Oracle) -> None:
    """A size may seem needed only because the value that triggers the fault is the last one left."""
    resize = _Resizer(oracle.best, from_end=True)
    large = [knob for knob, size in resize.knobs.items() if size > 2]
    if large:
        oracle.offer([resize(resize.lowest(resize.knobs, large, 1))])
