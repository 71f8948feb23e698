"""Step each size down and up, to show the limits from both sides."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bisect_nn.bundle.explanation import Limit, Topic
from bisect_nn.failure import Verdict
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.operands import structural_tensors
from bisect_nn.graph.ir.types import shape_text
from bisect_nn.graph.printing import printable
from bisect_nn.graph.resize.propagate import FreeDim, Resize
from bisect_nn.reduction.explain.degenerate import changed_work
from bisect_nn.reduction.explain.differences import node_key
from bisect_nn.reduction.explain.experiments import Experiments
from bisect_nn.reduction.explain.variation import Variation

# A Reshape or a group count may allow only every second, fourth or eighth size.
_STEPS = (1, 2, 4, 8)


@dataclass(frozen=True)
class _Step:
    """A step that changes only how much work the model does, and so shows a limit if it passes."""

    dim: FreeDim
    sizes: Mapping[FreeDim, int]
    limit: Limit


class SizeExperiments:
    def __init__(self, experiments: Experiments) -> None:
        self._experiments, self._model = experiments, experiments.model
        free_dims = Resize(self._model, {}).free_dims
        self._free_dims = dict(sorted(free_dims.items(), key=lambda item: -item[1]))
        self._steps: dict[Candidate | None, _Step] = {}
        self.limits: list[Limit] = []
        self.capped: list[FreeDim] = []
        """The axes on which a larger size passes."""

    def step_down(self, values_matter: bool) -> None:
        passed = self._run(self._stepped(self._free_dims, -1), most=5)
        self.limits += [step.limit for step in passed if not values_matter or self._lost_no_value(step)]

    def step_up(self) -> None:
        """Try larger sizes.

        The search made each as small as it could, which hides a fault that needs one exact size.
        """
        self._cap(self._run(itertools.islice(self._stepped(self._free_dims, 1), 2), most=2))
        ones = dict.fromkeys(self._axes_of_one(), 1)
        if ones and (grown := self._resized(dict.fromkeys(ones, 2))):
            # Some sizes of 1 cannot grow, such as a kernel's, so the text does not say "every".
            text = "sizes of 1 raised to 2 wherever they are free" + changed_work(self._model, grown)
            together = self._experiments.run([Variation(Topic.SIZE, text, grown, several=True)], most=1)
            if [result for _, result in together] == [Verdict.SAME]:
                return
        self._cap(self._run((one for one in self._stepped(ones, 1) if one.model in self._steps), most=5))

    def _cap(self, steps: Sequence[_Step]) -> None:
        self.limits += [step.limit for step in steps]
        self.capped += [step.dim for step in steps]

    def _run(self, changes: Iterator[Variation], most: int) -> list[_Step]:
        passed = (
            one.model for one, result in self._experiments.run(changes, most) if result is Verdict.PASSES
        )
        return [self._steps[model] for model in passed if model in self._steps]

    def _lost_no_value(self, step: _Step) -> bool:
        """A smaller tensor may pass because the values that fail were cropped off, so crop the other end too.

        At a size of 1 that shows nothing, since the failure may take two different values.
        """
        if step.sizes[step.dim] == 1:
            return False
        first, last = (self._resized(step.sizes, from_end) for from_end in (False, True))
        if first and last and first.digest == last.digest:
            return True
        return self._experiments.run_unrecorded(last) is Verdict.PASSES

    def _axes_of_one(self) -> Iterator[FreeDim]:
        index, structural = self._model.index, structural_tensors(self._model.proto)
        for name in (*sorted(index.constants - structural), *index.inputs):
            shape = self._model.reference.shape(name) or ()
            yield from ((name, axis) for axis, size in enumerate(shape) if size == 1)

    def _stepped(self, free_dims: Mapping[FreeDim, int], sign: int) -> Iterator[Variation]:
        seen = {self._model.digest}
        for dim, size in free_dims.items():
            # Two branches may have to agree on a size.
            equals = [other for other in self._free_dims if self._free_dims[other] == size]
            groups: list[Sequence[FreeDim]] = [[dim], equals] if len(equals) > 1 else [[dim]]
            steps = [size + sign * step for step in _STEPS if step < size or (sign > 0 and step == 1)]
            options = (dict.fromkeys(group, new) for new in steps for group in groups)
            sizes, other = next(((s, built) for s in options if (built := self._resized(s))), ({}, None))
            if other and other.digest not in seen and (limit := self._difference(other, dim[0])):
                seen.add(other.digest)
                yield self._variation(other, _Step(dim, sizes, limit))

    def _variation(self, other: Candidate, step: _Step) -> Variation:
        limit, index = step.limit, self._model.index
        text = f"{printable(limit.tensor)} at {limit.passes_at} in place of {limit.fails_at}"
        if not (clause := changed_work(self._model, other)):
            self._steps[other] = step
        readers = (node_key(index.nodes[at]) for at in index.consumers.get(step.dim[0], ()))
        return Variation(Topic.SIZE, text + clause, other, {limit.tensor, *readers})

    def _resized(self, sizes: Mapping[FreeDim, int], from_end: bool = False) -> Candidate | None:
        resize = Resize(self._model, sizes)
        other = resize.edit(from_end).finish() if resize.fits else None
        return other if other and other.digest != self._model.digest else None

    def _difference(self, other: Candidate, preferred: str) -> Limit | None:
        """The first tensor whose shape differs.

        A change to a shape constant shows only in the tensors that follow it.
        """
        for name in (preferred, *self._model.index.inputs, *self._model.index.producer):
            before, after = self._model.reference.shape(name), other.reference.shape(name)
            if before is not None and after is not None and before != after:
                return Limit(name, shape_text(before), shape_text(after))
        return None
