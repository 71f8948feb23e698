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

_WORD = re.compile(rf"{ANY}|\w+(?:\.\w+:\d+)?")
_SLOT = re.compile(rf"{ANY}|[\w#]+(?:\.\w+:\d+)?")
_COLONS = ":\uff1a"
_TOKEN = re.compile(
    rf"\0[^\0]*\0|\b(?:[A-Z]\w*, ?)+[A-Z]\w*\b(?! \w)|\b[A-Za-z]\w*#|{_WORD.pattern}"
    rf"|[<>!=]=|(?<= )[<>](?= )|[#{_COLONS}]"
)
_PLURAL = re.compile(r"(# [a-z]+)s\b")
_NOTHING = ((frozenset[str](),), (ANY,))
_CONTROL_FLOW = re.compile(r"If|Loop|Scan|(?i:\w*(?:sub_?graph|branch|body))")
_LEADS_UP = re.compile(r"(?i:while|when|during|[a-z]+ing)(?: \w+){2,}|(?:\w+ ){2,}failed")
_LONGEST_CONTEXT, _SHORTEST_CAUSE = 12, 3


def same_statement(one: str, other: str) -> bool:
    """Whether the two say the same, though one may have outer context that the other lacks."""
    if one == other:
        return True
    both = _clauses(one), _clauses(other)
    return (
        _same_clause(*map(_flat, both))
        or _differ_by_outer_clauses(*sorted(map(_telling, both), key=len))
        or _differ_by_control_flow(*sorted((tuple(filter(None, _flat(each))) for each in both), key=len))
    )


def all_among(statements: Iterable[str], others: Sequence[str]) -> bool:
    return all(any(same_statement(one, other) for other in others) for one in statements)


def differing_words(one: str, other: str) -> list[tuple[int, str, str]] | None:
    """The position and both forms of each word that differs. None unless few do, and all the others line up."""
    mine, theirs = _SLOT.findall(one), _SLOT.findall(other)
    if len(mine) != len(theirs):
        return None
    found = [
        (at, a, b) for at, (a, b) in enumerate(zip(mine, theirs, strict=True)) if a != b and ANY not in (a, b)
    ]
    return found if len(found) <= max(1, len(mine) // 4) and len(found) < len(mine) else None


def widened(statement: str, positions: Iterable[int]) -> str:
    """The statement with any word allowed at these positions."""
    chosen, numbers = set(positions), iter(range(len(statement)))
    return _SLOT.sub(lambda slot: ANY if next(numbers) in chosen else slot[0], statement)


def fitted(statement: str, pattern: str) -> str:
    """The statement with `ANY` where the pattern has it, if it fits the pattern.

    A number that varies early in a line, such as a process id, does so in every line that starts alike.
    """
    if differing_words(pattern, statement) == []:
        return pattern
    mine, wanted = _SLOT.findall(statement), _SLOT.findall(pattern)
    at = wanted.index(ANY)
    starts_alike = mine[:at] == wanted[:at] and mine[at + 1 : at + 2] == wanted[at + 1 : at + 2] != []
    return widened(statement, [at]) if starts_alike and mine[at].isdigit() else statement


@lru_cache(maxsize=4096)
def _clauses(statement: str) -> list[Clause]:
    """The parts between colons. A placeholder is an empty group, and punctuation is no token."""
    text = _PLURAL.sub(r"\1", statement.replace("\0", "").replace("::", "."))
    for start, end in reversed(list(bracket_groups(text))):
        text = f"{text[:start]}\0{text[start:end]}\0{text[end:]}"
    clauses: list[list[Token]] = [[]]
    for token in _TOKEN.findall(text):
        clause = clauses[-1]
        if token in _COLONS:
            clauses.append([])
        elif token[0] not in "\0#" and "," not in token:
            clause.append(token)
        elif clause and isinstance(clause[-1], frozenset):
            clause[-1] |= frozenset(_WORD.findall(token))
        else:
            clause.append(frozenset(_WORD.findall(token)))
    return [tuple(clause) for clause in clauses]


def _flat(clauses: Iterable[Clause]) -> Clause:
    return tuple(token for clause in clauses for token in clause)


def _telling(clauses: Sequence[Clause]) -> list[Clause]:
    """The clauses that have words. Where the last can stand alone, those that only lead up to it are left out."""
    found = [clause for clause in clauses if any(clause)]
    if not found or sum(map(bool, found[-1])) < _SHORTEST_CAUSE:
        return found
    texts = (" ".join(token for token in clause if isinstance(token, str)) for clause in found[:-1])
    return [
        *(clause for clause, text in zip(found, texts, strict=False) if not _LEADS_UP.fullmatch(text)),
        found[-1],
    ]


def _differ_by_outer_clauses(shorter: Sequence[Clause], longer: Sequence[Clause]) -> bool:
    if not shorter or not _same_clause(shorter[-1], longer[-1]):
        return False
    rest = iter(longer[:-1])
    return all(any(_same_clause(mine, theirs) for theirs in rest) for mine in shorter[:-1])


def _same_clause(one: Clause, other: Clause) -> bool:
    """Whether the tokens line up, where an empty group or `ANY` may also stand for nothing."""
    seen, pending = set(), [(0, 0)]
    while pending:
        if (place := pending.pop()) == (len(one), len(other)):
            return True
        if place not in seen:
            seen.add(place)
            mine, theirs = one[place[0] : place[0] + 1], other[place[1] : place[1] + 1]
            steps = (
                (1, 0, mine in _NOTHING),
                (0, 1, theirs in _NOTHING),
                (1, 1, mine and theirs and _same_token(*mine, *theirs)),
            )
            pending += [(place[0] + a, place[1] + b) for a, b, allowed in steps if allowed]
    return False


def _same_token(one: Token, other: Token) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return one == other or ANY in (one, other)
    if isinstance(one, str):
        # A generated name such as `tmp#` may stand where another model has a name of its own.
        return one == ANY or (one in other if other else one.endswith("#"))
    if isinstance(other, str):
        return _same_token(other, one)
    return ANY in one | other or one <= other or other <= one


def _differ_by_control_flow(shorter: Clause, longer: Clause) -> bool:
    """Whether the longer has only a few more words, in one place, which say in what subgraph it happened."""
    extra = len(longer) - len(shorter)
    if not 1 < extra <= _LONGEST_CONTEXT or len(shorter) < _SHORTEST_CAUSE:
        return False
    for at in range(len(shorter) + 1):
        words = (
            word
            for token in longer[at : at + extra]
            for word in ([token] if isinstance(token, str) else token)
        )
        if any(map(_CONTROL_FLOW.fullmatch, words)) and _same_clause(
            shorter, longer[:at] + longer[at + extra :]
        ):
            return True
    return False
