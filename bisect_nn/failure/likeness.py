"""Compare two statements token by token."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bisect_nn.failure.statements import bracket_groups

ANY = "<any>"
"""Stands in a statement for a word that the runs have shown to vary."""

Token = str | frozenset[str]
"""A word, or the words of a list or of a group in brackets. A smaller model may make a list shorter."""
Clause = tuple[Token, ...]

WORD = re.compile(rf"{ANY}|\w+(?:\.\w+:\d+)?")
_TOKEN = re.compile(rf"\0[^\0]*\0|(?:[A-Z]\w*, ?)+[A-Z]\w*(?![\w ]*\w)|{WORD.pattern}|[<>!=]=|(?<= )[<>](?= )|[:：]")
_PLURAL = re.compile(r"(# [a-z]+)s\b")
_CONTROL_FLOW = re.compile(r"If|Loop|Scan|(?i:\w*(?:sub_?graph|branch|body))")
_LONGEST_CONTEXT, _SHORTEST_CAUSE = 12, 3


def same_statement(one: str, other: str) -> bool:
    """Whether the two say the same, though one may have outer context that the other lacks."""
    if one == other:
        return True
    shorter, longer = sorted((_clauses(one), _clauses(other)), key=len)
    if not shorter:
        return not longer
    rest = iter(longer[:-1])
    outer_agree = all(any(_same_clause(mine, theirs) for theirs in rest) for mine in shorter[:-1])
    if outer_agree and _same_clause(shorter[-1], longer[-1]):
        return True
    return _differ_by_control_flow(*sorted((_flat(shorter), _flat(longer)), key=len))


def all_among(statements: Iterable[str], others: Sequence[str]) -> bool:
    return all(any(same_statement(one, other) for other in others) for one in statements)


def differing_words(one: str, other: str) -> list[tuple[int, str, str]] | None:
    """The position and both forms of each word that differs. None unless few do, and all the others line up."""
    mine, theirs = slots(one), slots(other)
    if len(mine) != len(theirs):
        return None
    found = [(at, a, b) for at, (a, b) in enumerate(zip(mine, theirs, strict=True)) if not _same_token(a, b)]
    return found if len(found) <= max(1, len(mine) // 4) and len(found) < len(mine) else None


_SLOT = re.compile(rf"{ANY}|[\w#]+(?:\.\w+:\d+)?")


def slots(statement: str) -> list[str]:
    """The words and placeholders of a statement."""
    return _SLOT.findall(statement)


def widened(statement: str, positions: Iterable[int]) -> str:
    """The statement with any word allowed at these positions."""
    chosen, numbers = set(positions), iter(range(len(statement)))
    return _SLOT.sub(lambda slot: ANY if next(numbers) in chosen else slot[0], statement)


@lru_cache(maxsize=4096)
def _clauses(statement: str) -> list[Clause]:
    """The parts between colons. Placeholders and punctuation are no tokens."""
    text = _PLURAL.sub(r"\1", statement.replace("\0", "").replace("::", "."))
    for start, end in reversed(list(bracket_groups(text))):
        text = f"{text[:start]}\0{text[start:end]}\0{text[end:]}"
    clauses: list[list[Token]] = [[]]
    for token in _TOKEN.findall(text):
        clause = clauses[-1]
        if token in ":：":
            clauses.append([])
        elif token[0] != "\0" and "," not in token:
            clause.append(token)
        elif clause and isinstance(clause[-1], frozenset):
            clause[-1] |= frozenset(WORD.findall(token))
        else:
            clause.append(frozenset(WORD.findall(token)))
    return [tuple(clause) for clause in clauses if any(clause)]


def _flat(clauses: Iterable[Clause]) -> Clause:
    return tuple(token for clause in clauses for token in clause if token)


def _same_clause(one: Clause, other: Clause) -> bool:
    # An empty group may stand for any group or for none, and `ANY` for a word or for a placeholder.
    solid = [[token for token in clause if token and token != ANY] for clause in (one, other)]
    return any(len(a) == len(b) and all(map(_same_token, a, b)) for a, b in ((one, other), solid))


def _same_token(one: Token, other: Token) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return one == other or ANY in (one, other)
    a, b = (frozenset([token]) if isinstance(token, str) else token for token in (one, other))
    both_groups = not (isinstance(one, str) or isinstance(other, str))
    return ANY in a | b or ((a <= b or b <= a) and (both_groups or bool(a and b)))


def _differ_by_control_flow(shorter: Clause, longer: Clause) -> bool:
    """Whether the longer has only a few more words, in one place, which say in what subgraph it happened."""
    extra = len(longer) - len(shorter)
    if not 1 < extra <= _LONGEST_CONTEXT or len(shorter) < _SHORTEST_CAUSE:
        return False
    for at in range(len(shorter) + 1):
        words = (word for token in longer[at : at + extra] for word in ([token] if isinstance(token, str) else token))
        if any(map(_CONTROL_FLOW.fullmatch, words)) and _same_clause(shorter, longer[:at] + longer[at + extra :]):
            return True
    return False
