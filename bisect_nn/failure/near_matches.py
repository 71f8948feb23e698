"""Learn which words of a message vary, from failures that are nearly the same."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisect_nn.failure.cause import Learnt
from bisect_nn.failure.likeness import all_among, differing_words, widened
from bisect_nn.failure.signature import Signature
from bisect_nn.failure.statements import DATA_TYPE, NUMBERED_CODE, Vocabulary

# Two values may be two causes. A word with digits that takes a third is a counter or a generated name.
_VALUES_OF_A_VARIABLE = 3
_AFTER_ERROR = re.compile(r"(?i)\berror\W{1,3}(\d+)\b")
_CODE = re.compile(r"(?i)\b(?:\w*code|errno|status|rc|ret|retval|err|hresult)\W{1,3}(\w+)")


@dataclass(frozen=True)
class _Difference:
    statement: str
    words: list[tuple[int, str, str]] | None
    """The words that differ in the other failure's line. None if it has no such line."""


class NearMatches:
    """Compares failures word by word. Op types, data types, error codes and source lines are never taken to vary."""

    def __init__(self, vocabulary: Vocabulary, any_word: bool) -> None:
        """With `any_word`, plain words may vary with the model too, since the user has said which ones matter."""
        self._vocabulary, self._any_word = vocabulary, any_word
        self._ops = {op.lower() for op in vocabulary.op_types}
        self._values: dict[tuple[str, int], set[str]] = defaultdict(set)

    def is_near(self, target: Signature, other: Signature) -> bool:
        """Whether the two differ only in a few words, or only in lines that are not the cause."""
        if not target.ends_like(other) or target.matches(other):
            return False
        differences = list(_differences(target, other))
        reworded = bool(differences) and all(one.words for one in differences)
        return (reworded or target.has_cause_of(other)) and not any(map(self._is_meant, differences))

    def across_models(self, learnt: Learnt, target: Signature, other: Signature) -> Learnt:
        """Add what a near match from another model shows."""
        for one in _differences(target, other):
            for at, mine, theirs in one.words or ():
                # Only two runs of one model can show that such a number is no code.
                if NUMBERED_CODE.fullmatch(mine) or mine in _AFTER_ERROR.findall(one.statement):
                    continue
                values = self._values[one.statement, at]
                values.update((mine, theirs))
                if sum(self._any_word or _looks_generated(word) for word in values) >= _VALUES_OF_A_VARIABLE:
                    learnt = _with_pattern(learnt, one.statement, at)
        return learnt

    def across_runs(self, learnt: Learnt, first: Signature, second: Signature) -> Learnt:
        """Add what two runs of one model show. What differs between them says nothing of the model."""
        if not first.ends_like(second):
            return learnt
        for one in _differences(first, second):
            if self._is_meant(one):
                continue
            for at, _, _ in one.words or ():
                learnt = _with_pattern(learnt, one.statement, at)
            if not one.words and one.statement in first.details and first.has_cause_of(second):
                learnt = replace(learnt, harmless=learnt.harmless | {self._vocabulary.form(one.statement)})
        return learnt

    def _is_meant(self, difference: _Difference) -> bool:
        codes = _CODE.findall(difference.statement)
        return any(
            word.lower() in self._ops or DATA_TYPE.fullmatch(word) or word in codes or ":" in word
            for _, *words in difference.words or ()
            for word in words
        )


def _looks_generated(word: str) -> bool:
    """Whether the word has a number in it, and is no constant such as `CONV_2D`."""
    return re.search(r"[\d#]", word) is not None and not re.fullmatch(r"[A-Z_]+\d[A-Z_]\w*", word)


def _differences(mine: Signature, theirs: Signature) -> Iterator[_Difference]:
    unexplained = [line for line in (*theirs.reasons, *theirs.details) if not all_among([line], mine.lines)]
    for line in (*mine.reasons, *mine.details):
        if not all_among([line], theirs.lines):
            yield _Difference(
                line, next(filter(None, (differing_words(line, one) for one in unexplained)), None)
            )


def _with_pattern(learnt: Learnt, statement: str, position: int) -> Learnt:
    known = learnt.fitted(statement)
    return replace(learnt, patterns=(widened(known, [position]), *(p for p in learnt.patterns if p != known)))
