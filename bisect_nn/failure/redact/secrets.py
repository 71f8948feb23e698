"""Recognise a secret by its name, by its place in a command or a URL, or by its shape."""

import re
from collections.abc import Iterator

_SECRET_NAME = re.compile(
    r"token(?!iz|s\b|s_|_type|_ids?\b)|secret|passw|passphrase|credential|licen[cs]e|api_?key|access_?key"
    r"|private_?key|cookie|[_-]pwd$|(?:^|[_-])(?:key|pass|pw|pat|pin|auth)$",
    re.IGNORECASE,
)
# In a log, a plain `token` or `key` is often the model's or a parser's, so those count only as a flag or before `=`.
_STRONG = (
    r"(?:secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|private|licen[cs]e)[_-]?key(?:[_-]id)?"
    r"|(?:api|access|auth|refresh|session|private|hf)[_-]?token)"
)
# To a compiler, a plain `pass` is no password.
_NAME = rf"(?:{_STRONG}|token|(?<![a-z])(?:(?:db|user|admin|proxy|ssh|ftp)[_-]?pass|pw|auth))"
_VALUE = r"""(?:"(?P<double>[^"\n]+)"|'(?P<single>[^'\n]+)'|(?P<bare>[^\s"'&;<>|$-][^\s"'&;<>|]*))"""
_BY_PLACE = [
    re.compile(rf"{before}{_VALUE}", re.IGNORECASE)
    for before in (
        rf"{_NAME}=",
        rf"(?<![\w-])--?(?:[\w.-]*[-_.])?{_NAME}[ \t]+",
        rf"{_STRONG}[\"']?[ \t]*[:=][ \t]*",
        r"[\"']token[\"']:[ \t]*",
        r"\b(?:authorization[\"']?: *[\"']?(?:basic|token)|bearer) +",
        r"[?&](?:key|sig|signature|x-amz-signature)=",
        r"\bsshpass +-p *",
        r"(?<![\w-])(?:-u|--user)[ =][\"']?[\w.@-]*[a-z][\w.@-]*:",
    )
]
_BY_SHAPE = re.compile(
    r"(?<=://)[^\s/'\"]+(?=@[\w\[])"
    r"|(?<![A-Za-z0-9])(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}"
    r"|[sr]k_(?:live|test)_\w{16,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|pypi-[\w-]{30,}"
    r"|npm_[A-Za-z0-9]{30,}|nvapi-[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\w+/=:,]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_NO_SECRET = re.compile(r"(?:-?\d{1,3}|true|false|none|null|\*+)[,.)\]}]*|\{\w+\}", re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    """Whether a variable or a file of this name is likely to hold a secret."""
    return _SECRET_NAME.search(name) is not None


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where `text` has a secret. The spans come in no order, and may overlap."""
    yield from (found.span() for found in _BY_SHAPE.finditer(text) if found[0][0] != "<")
    for pattern in _BY_PLACE:
        for found in pattern.finditer(text):
            assert found.lastgroup is not None
            if not _NO_SECRET.fullmatch(found[found.lastgroup]):
                yield found.span(found.lastgroup)
