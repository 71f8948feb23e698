"""Turn a log line into a statement: what it says, without what follows the model's size and names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from bisect_nn.failure.masking import CODES, mask

_LONGEST_LINE, _LONGEST_STATEMENT = 4000, 800
_RUN = re.compile(r"[^\W_]+")
_REGISTER = re.compile(r"(?<![\w#])[%$][\w.$-]+")
_NOT_A_NUMBER = re.compile(r"(?<=[,=\[(] )-?(?:NaN|nan|inf)\b|(?<=[,=\[(])-?(?:NaN|nan|inf)\b")
_COUNTER = re.compile(r"\b([A-Za-z][A-Za-z_]*)\d+\b")
DATA_TYPE = re.compile(r"(?i)(?:\w*_|[kqx])?(?:[su]?(?:int|i)|u|s|b?(?:float|fp|f)|complex|utf)\d+\w*")
NUMBERED_CODE = re.compile(r"[A-Z]{2,}\d{3,}|[CEW]\d{3,}")
# The digits in these are part of a constant's name, a kernel's name or a code, and count nothing.
_MEANT_DIGITS = re.compile(
    r"(?<![\w./-])(?:[A-Z]+(?:_[A-Z\d]+)+|[A-Za-z_]+_\d(?:[dD]|x\d)(?:_[A-Za-z]+)*)(?![\w/-])"
    r"|(?i:\b(?:rc|ret|retval|err|hresult|(?:exit|return|status|fehler)code)\b|[码碼]|コード)"
    r" ?[:=\uff1a]? ?-?(?:0x[\dA-Fa-f]{1,8}|\d+)\b|(?i:\berror\[\d+\])"
)
_UNITS = re.compile(r"# ?(?:[KMGT]i?B|[hm]|[mun]?s)\b")
_PLACE_IN_INPUT = re.compile(r"(\.\w+):\d+:\d+(?=: (?:fatal )?error)")
_SCRIPT_WITHOUT_SPACES = "\u3040-\u30ff\u3400-\u9fff"
_SCRIPT_CHANGE = re.compile(
    rf"(?<=[{_SCRIPT_WITHOUT_SPACES}])(?=[A-Za-z/_])|(?<=[A-Za-z\d_])(?=[{_SCRIPT_WITHOUT_SPACES}])"
)
_CONDITION = re.compile(r"[=!<>]=|&&|\|\|| [<>] ")
_HIDE_DIGITS = {ord(str(digit)): 0xE000 + digit for digit in range(10)}
_SHOW_DIGITS = {hidden: digit for digit, hidden in _HIDE_DIGITS.items()}
_COUNT_AFTER_ERROR = re.compile(r"(?i:(\berror\]?: ))\d+(?= [a-z]| ?[KMGT]i?B|\.#)")
_SHAPED_TYPE = re.compile(r"(?<![!\w.])[!\w.]+<[^<>\s]*[#\[][^<>]*>")
PHRASE = re.compile(r"[^\W\d]{2} [# ]*[^\W\d]{2}|[^\x00-\u2e7f]{2}")
"""Two words in a row, or two characters of a script that has no spaces."""
_LIST_OR_RECORD = re.compile(r"[,=(\[{]")
_FIELD_VALUE = re.compile(r"[=:] ?[\"']?([A-Za-z][A-Za-z_.]+)(?![\w(<\[])")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Vocabulary:
    """The words of a model that a toolchain may repeat in its log."""

    names: frozenset[str] = frozenset()
    op_types: frozenset[str] = frozenset()

    def joined(self, other: "Vocabulary") -> "Vocabulary":
        if other.names <= self.names and other.op_types <= self.op_types:
            return self
        return Vocabulary(self.names | other.names, self.op_types | other.op_types)

    def statement(self, line: str) -> str:
        """Names, numbers and counters become `#`, and a dump of operands or attributes keeps only its gist."""
        line = _PLACE_IN_INPUT.sub(r"\1", line[:_LONGEST_LINE])
        names = list(_name_finder(self.names).spellings(line))
        if not line.isascii() and all(map(str.isascii, names)):
            line = _SCRIPT_CHANGE.sub(" ", line)
            names = list(_name_finder(self.names).spellings(line))
        text = mask(_with_meant_digits_hidden(line, names), names, _LONGEST_LINE).translate(_SHOW_DIGITS)
        text = _UNITS.sub("#", _COUNT_AFTER_ERROR.sub(r"\1#", text))
        text = _COUNTER.sub(self._without_counter, _NOT_A_NUMBER.sub("#", _REGISTER.sub("#", text)))
        text = _SHAPED_TYPE.sub(_element_type, text.replace("<{", "{").replace("}>", "}").replace(" / ", "/"))
        return self._without_dumps(text)[:_LONGEST_STATEMENT]

    def form(self, statement: str) -> str:
        """What the statement has in common with the same one about another node."""
        ops = _lower_case(self.op_types)
        return " ".join("<op>" if word.lower() in ops else word for word in _RUN.findall(statement))

    def _without_counter(self, found: re.Match[str]) -> str:
        word = found[0]
        meant = word in self.op_types or DATA_TYPE.fullmatch(word) or NUMBERED_CODE.fullmatch(word)
        return word if meant else f"{found[1]}#"

    def _without_dumps(self, text: str) -> str:
        parts, done = [], 0
        for start, end in bracket_groups(text):
            inside = text[start + 1 : end].removesuffix(_CLOSING[text[start]])
            if _LIST_OR_RECORD.search(inside) and not _CONDITION.search(inside):
                gist = ", ".join(dict.fromkeys(self._gist(inside))) or "#"
                parts.append(f"{text[done : start + 1]}{gist}{_CLOSING[text[start]]}")
                done = end
        return "".join([*parts, text[done:]])

    def _gist(self, dump: str) -> Iterator[str]:
        """The op types and codes in a dump, and those of its own items that are data types or worded values."""
        yield from (word for word in re.findall(r"\w+", dump) if word in self.op_types and word != "Constant")
        yield from CODES.findall(dump)
        for start, end in reversed(list(bracket_groups(dump))):
            dump = dump[: start + 1] + dump[end:]
        yield from (value.rpartition(".")[2] for value in _FIELD_VALUE.findall(dump))
        yield from re.findall(r"\b[A-Z][A-Z_][A-Z_\d]+\b", dump)
        yield from filter(DATA_TYPE.fullmatch, re.findall(r"\w+", dump))


def _element_type(shaped: re.Match[str]) -> str:
    """A quoted type is what the message is about. Any other is part of a dump."""
    element = re.search(r"[a-z]{1,2}\d+(?=>$)", shaped[0].replace("x", " "))
    quoted = shaped.string[: shaped.start()].endswith(("'", '"'))
    return f"[{element[0]}]" if element and quoted else "[#]"


def _with_meant_digits_hidden(line: str, names: Collection[str]) -> str:
    def hidden(found: re.Match[str]) -> str:
        is_name = any(
            found[0] in name or (len(name) > 2 and name in found[0] and not name.isdigit()) for name in names
        )
        return found[0] if is_name else found[0].translate(_HIDE_DIGITS)

    return _MEANT_DIGITS.sub(hidden, line)


def bracket_groups(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each outermost group that holds no phrase. One that is not closed ends with the text."""
    found: list[tuple[int, int]] = []
    opened: list[int] = []
    phrases = [phrase.start() for phrase in PHRASE.finditer(CODES.sub(lambda code: "#" * len(code[0]), text))]
    brackets = [(bracket.start(), bracket[0]) for bracket in re.finditer(r"[()\[\]{}]", text)]
    for at, bracket in [*brackets, *[(len(text) - 1, ")")] * len(brackets)]:
        if bracket in _CLOSING:
            opened.append(at)
        elif opened:
            start = opened.pop()
            if not any(start < phrase < at for phrase in phrases):
                while found and found[-1][0] > start:
                    found.pop()
                found.append((start, at + 1))
    return iter(found)


@lru_cache(maxsize=8)
def _lower_case(words: frozenset[str]) -> frozenset[str]:
    return frozenset(word.lower() for word in words)


class _NameFinder:
    """Finds the few of a model's many names that a line holds, without trying each."""

    def __init__(self, names: Collection[str]) -> None:
        runs = {name: _RUN.findall(name) for name in names}
        counts = Counter(run for own in runs.values() for run in own)
        self._by_rarest_run: dict[str, list[str]] = defaultdict(list)
        for name, own in runs.items():
            self._by_rarest_run[min(own, key=counts.__getitem__, default="")].append(name)

    def spellings(self, line: str) -> Iterator[str]:
        """Each name in the line, as it is spelled there. Toolchains often put `_` for other punctuation."""
        flat = re.sub(r"\W", "_", line)
        for run in {"", *_RUN.findall(line)}:
            for name in self._by_rarest_run.get(run, ()):
                if name in line:
                    yield name
                if run and (at := flat.find(re.sub(r"\W", "_", name))) >= 0:
                    spelled = line[at : at + len(name)]
                    if " " not in spelled:
                        yield spelled


_name_finder = lru_cache(maxsize=4)(_NameFinder)
