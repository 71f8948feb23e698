"""Search for the fewest of the user's names and values with which the model still fails."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from bisect_nn.failure.kinds import MISMATCHES
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.edit.editing import Edit
from bisect_nn.graph.ir.synthetic import Fill
from bisect_nn.oracle.problem import Problem
from bisect_nn.precision.ties import SELECTIONS
from bisect_nn.reduction.scrub.metadata import drop_metadata
from bisect_nn.reduction.scrub.names import Name, new_names, rename
from bisect_nn.reduction.scrub.ranges import Range
from bisect_nn.reduction.scrub.values import PrivateTensor, private_data, ranges_of, replace_values
from bisect_nn.search import Ask, capped, first, minimise
from bisect_nn.text.units import counted

METADATA = "the doc strings and metadata"
Secret = Name | PrivateTensor | str
Item = TypeVar("Item")

_PROBES_PER_TENSOR = 48
_MAX_ELEMENTS = 1 << 22
_LISTED = 12


@dataclass(frozen=True)
class _Choice:
    kept: Mapping[Secret, Sequence[int] | None]
    fill: Fill = Fill.POSITIVE
    in_range: bool = True
    typed_names: bool = False


class Scrubber:
    """Scrubs `base`, which is by default `problem.best`.

    Even if it is stopped early, `declaration` lists all that the best model still holds.
    """

    def __init__(
        self, problem: Problem, keep_weights: bool, keep_names: bool, base: Candidate | None = None
    ) -> None:
        self._problem, self._base = problem, base or problem.best
        self._keep_weights, self._keep_names = keep_weights, keep_names
        self._names = {} if keep_names else new_names(self._base)
        self._data = [] if keep_weights else private_data(self._base)
        self._secrets: list[Secret] = [METADATA, *self._names, *self._data]
        self._choices = weakref.WeakKeyDictionary({self._base: _Choice(dict.fromkeys(self._secrets))})
        self._built = False
        self.finished = False
        """True once each name or value that is still kept has been shown to be needed."""

    def run(self) -> None:
        self._search()
        self.finished = self._built

    def try_once(self) -> bool:
        """Offer only the likeliest form that keeps nothing, and say whether it fails."""
        likely, _ = self._fills()
        self.finished = first(self._problem.asker(self._build, sideways=True), likely[:1]) is not None
        return self.finished

    def _search(self) -> None:
        ask = self._problem.asker(self._build, sideways=True)
        likely, others = self._fills()
        if first(ask, likely):
            return
        inputs = [data for data in self._data if data.holder is None]
        stages: list[Sequence[Secret]] = [inputs, [METADATA, *self._names], self._data]
        whole = first(ask, (_Choice(dict.fromkeys(stage)) for stage in stages if stage))
        needs_values = whole is None or any(isinstance(secret, PrivateTensor) for secret in whole.kept)
        if first(ask, others if needs_values else [_Choice({}, typed_names=True)]):
            return
        needed = minimise(list(self._choice.kept), self._asker(lambda kept: _Choice(dict.fromkeys(kept))))
        for data in needed:
            if isinstance(data, PrivateTensor) and 1 < data.size <= _MAX_ELEMENTS:
                self._thin(data)

    def _fills(self) -> tuple[list[_Choice], list[_Choice]]:
        """The ways to keep nothing: those to try first, and those for a failure that seems to need values."""
        signed, negative, zeros = (_Choice({}, fill) for fill in (Fill.SIGNED, Fill.NEGATIVE, Fill.ZEROS))
        if not self._data:
            return [signed], []
        # A result this large was cut short by the budget. A constant fill would soon overflow in so many nodes.
        if self._base.node_count > 20:
            return [signed, _Choice({}, Fill.ZEROS, in_range=False)], []
        # Out of their range, values go wrong in other ways than they did.
        if self._problem.best_outcome.kind in MISMATCHES:
            selects = any(node.op_type in SELECTIONS for node in self._base.index.nodes)
            return [*[_Choice({}, Fill.DISTINCT)] * selects, signed, negative], [
                _Choice({}, Fill.POSITIVE),
                _Choice({}, Fill.ONES),
                zeros,
            ]
        return [_Choice({}, fill, in_range=False) for fill in (Fill.ONES, Fill.POSITIVE)], [
            zeros,
            signed,
            negative,
        ]

    @cached_property
    def _ranges(self) -> dict[PrivateTensor, Range | None]:
        return ranges_of(self._base, self._data)

    @property
    def kept_values(self) -> int:
        """How many of the user's values the best still holds. An input may once have been a weight."""
        data = (
            (secret, kept) for secret, kept in self._choice.kept.items() if isinstance(secret, PrivateTensor)
        )
        return sum(secret.size if positions is None else len(positions) for secret, positions in data)

    @property
    def untouched(self) -> bool:
        return self._problem.best is self._base

    def declaration(self) -> list[str]:
        """List the user's names and values that the best model holds, in words that are safe to post."""
        asked = [f"all {what}, as {flag} asks" for what, flag, on in self._flags() if on]
        return asked + [self._describe(secret, positions) for secret, positions in self._choice.kept.items()]

    @property
    def flags_given(self) -> list[str]:
        return [flag for _, flag, on in self._flags() if on]

    def _flags(self) -> list[tuple[str, str, bool]]:
        return [
            ("weights and input values", "--keep-weights", self._keep_weights),
            ("names", "--keep-names", self._keep_names),
        ]

    @property
    def _choice(self) -> _Choice:
        return self._choices[self._problem.best]

    def _thin(self, data: PrivateTensor) -> None:
        others = self._choice.kept
        ask: Ask[list[int]] = self._asker(lambda positions: _Choice({**others, data: positions}))
        minimise(range(data.size), capped(ask, _PROBES_PER_TENSOR), chunk=(data.size + 1) // 2)

    def _asker(self, choose: Callable[[list[Item]], _Choice]) -> Ask[list[Item]]:
        return self._problem.asker(lambda items: self._build(choose(items)), sideways=True)

    def _build(self, choice: _Choice) -> Candidate | None:
        edit = Edit(self._base)
        kept_data = {
            secret: kept for secret, kept in choice.kept.items() if isinstance(secret, PrivateTensor)
        }
        replace_values(edit, self._data, kept_data, choice.fill, self._ranges if choice.in_range else None)
        if METADATA not in choice.kept:
            drop_metadata(edit.proto)
        typed = choice.typed_names and not self._keep_names
        rename(edit, new_names(self._base, typed=True) if typed else self._names, choice.kept)
        if candidate := edit.finish():
            self._choices[candidate], self._built = choice, True
        return candidate

    def _describe(self, secret: Secret, positions: Sequence[int] | None) -> str:
        if not isinstance(secret, PrivateTensor):
            return str(secret)
        old = Name("tensor", secret.name)
        name = secret.name if old in self._choice.kept else self._names.get(old, secret.name)
        what = "the input" if secret.holder is None else "the constant"
        what = "an attribute of the node that makes" if secret.attribute else what
        if secret.holder is None and len(self._base.samples) > 1:
            what = f"each of {len(self._base.samples)} samples of {what}"
        if positions is None:
            return f"{'the value' if secret.size == 1 else f'all {secret.size:,} values'} of {what} {name!r}"
        listed = ", ".join(map(str, positions[:_LISTED])) + (", ..." if len(positions) > _LISTED else "")
        return f"{counted(len(positions), 'value')} of the {secret.size:,} in {what} {name!r} (flat index {listed})"
