"""Shrink batch, spatial, sequence and channel sizes, and bisect to the limit of those that are needed."""

from collections.abc import Iterable

from bisect_nn.failure.kinds import Kind
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.values import flatten
from bisect_nn.graph.resize.propagate import FreeDim, Resize
from bisect_nn.oracle.problem import Problem
from bisect_nn.search import Ask, first, least, minimise

Sizes = dict[FreeDim, int]

_FLOORS = (1, 2, 3, 4, 5, 7, 8, 16, 32, 64)
_MULTIPLES = (1, 2, 3, 4, 8, 16, 32)
_SMALL = 4
_MAX_FREE_DIMS = 64
# Each candidate holds its own copy of the tensors that were resized.
_REMEMBERED_BYTES = 4 << 20


def shrink_sizes(problem: Problem) -> None:
    resize = _Resizer(problem.best)
    free_dims, ask = resize.free_dims, problem.asker(resize)
    if not free_dims or len(free_dims) > _MAX_FREE_DIMS:
        return
    # A size of 1 often takes a special path that avoids the fault, so 2 is tried next.
    floor = resize.lowest(free_dims, free_dims, 1)
    sizes = first(ask, (resize.lowest(free_dims, free_dims, size) for size in (1, 2)))
    if sizes is None:
        floor = resize.lowest(free_dims, free_dims, 2)
        lowerable = [dim for dim in free_dims if floor[dim] < free_dims[dim]]
        needed = minimise(
            lowerable, problem.asker(lambda keep: resize({**floor, **{k: free_dims[k] for k in keep}}))
        )
        sizes = {**floor, **{dim: free_dims[dim] for dim in needed}}
    elif sizes == floor:
        return
    for group in _moves(sizes, [dim for dim in free_dims if sizes[dim] > 1]):
        sizes = _bisect(problem, resize, sizes, group)
    _crop_from_the_end(problem)


class _Resizer:
    """Builds, and remembers, the candidates for sets of sizes. Finding out what is valid costs no runs."""

    def __init__(self, base: Candidate, from_end: bool = False) -> None:
        self._base, self._from_end = base, from_end
        self.free_dims = Resize(base, {}).free_dims
        self._built: dict[tuple[int, ...], Candidate | None] = {tuple(self.free_dims.values()): base}
        self._large: tuple[int, ...] | None = None

    def __call__(self, sizes: Sizes) -> Candidate | None:
        key = tuple(sizes[dim] for dim in self.free_dims)
        if key not in self._built:
            if self._large:
                del self._built[self._large]
            resize = Resize(self._base, sizes)
            built = self._built[key] = resize.edit(self._from_end).finish() if resize.fits else None
            self._large = key if built and _bytes_held(built) > _REMEMBERED_BYTES else None
        return self._built[key]

    def lowest(self, sizes: Sizes, free_dims: Iterable[FreeDim], floor: int) -> Sizes:
        """`sizes` with these free dimensions as near to `floor` as the model allows."""
        free_dims = list(free_dims)
        for group in (free_dims, *_moves(sizes, free_dims)):
            for size in (size for size in _FLOORS if floor <= size < max(sizes[dim] for dim in group)):
                if self(lower := {**sizes, **{dim: min(size, sizes[dim]) for dim in group}}):
                    sizes = lower
                    break
        return sizes


def _bytes_held(candidate: Candidate) -> int:
    values = (value for sample in candidate.samples for _, value in flatten(sample))
    return candidate.byte_size + sum(value.nbytes for value in values)


def _moves(sizes: Sizes, free_dims: list[FreeDim]) -> list[list[FreeDim]]:
    """The groups to resize: equal dimensions together, as two branches may have to agree, then each alone."""
    equal = [
        [dim for dim in free_dims if sizes[dim] == size]
        for size in sorted({sizes[k] for k in free_dims}, reverse=True)
    ]
    return [group for group in equal if len(group) > 1] + [
        [k] for k in sorted(free_dims, key=lambda k: -sizes[k])
    ]


def _bisect(problem: Problem, resize: _Resizer, sizes: Sizes, group: list[FreeDim]) -> Sizes:
    high = max(sizes[dim] for dim in group)

    def at(size: int) -> Sizes:
        """The sizes with this group set to `size`, rounded down if the model needs a multiple of something."""
        rounded = (size - size % step for step in _MULTIPLES if step <= size)
        options = [{**sizes, **{dim: min(near, sizes[dim]) for dim in group}} for near in rounded]
        return next((option for option in options if resize(option)), options[0])

    if problem.best_outcome.kind in (Kind.OUT_OF_MEMORY, Kind.HANG):
        # Memory and time vary from run to run, so a size just past the limit would not always fail.
        most = high.bit_length() - 1
        halved: Ask[int] = problem.asker(lambda left: resize(at(high >> most - left)))
        return at(high >> most - least(0, most, halved, [most - 1]))
    # If the limit is on a product of sizes, no other size can shrink once one has reached it, which `high -
    # 1` shows in one run. Limits are often powers of two, so those come next.
    powers = [2**exponent + extra for exponent in range(high.bit_length() - 1, 0, -1) for extra in (0, 1)]
    guesses = [1, high - 1, *powers] if high <= _SMALL else [high - 1, *powers]
    return at(least(1, high, problem.asker(lambda size: resize(at(size))), guesses))


def _crop_from_the_end(problem: Problem) -> None:
    """A size may seem needed only because the value that triggers the fault is the last one left."""
    resize = _Resizer(problem.best, from_end=True)
    large = [dim for dim, size in resize.free_dims.items() if size > 2]
    if large:
        problem.offer([resize(resize.lowest(resize.free_dims, large, 1))])
