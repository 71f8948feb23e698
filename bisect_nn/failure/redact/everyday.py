"""Tell a word that may identify the user from one that any log may have.

nnbisect's own text serves as the dictionary. It has plain English and the words of toolchains, and whatever
it says is public already.
"""

import re
from functools import cache
from pathlib import Path

from onnx import defs

_PACKAGE = Path(__file__).parents[2]
_LETTERS = re.compile(r"[^\W\d_]+")
# Four small numbers are an address.
_VERSION = re.compile(r"v?\d+(?:\.\d+){1,2}(?:\.\d{4,})?")


@cache
def _dictionary() -> frozenset[str]:
    texts = [path.read_text("utf-8") for suffix in ("py", "j2") for path in _PACKAGE.rglob(f"*.{suffix}")]
    texts += (schema.name for schema in defs.get_all_schemas())
    distinct = {word for text in texts for word in text.split()}
    return frozenset(_LETTERS.findall(" ".join(distinct).lower()))


def is_everyday(text: str) -> bool:
    """Whether the text is a short number, a version, or one or two common words with few digits."""
    words, digits = _LETTERS.findall(text.lower()), sum(map(str.isdigit, text))
    if len(text) < 4 or _VERSION.fullmatch(text):
        return True
    return len(words) <= 2 and digits <= (3 if words else 5) and _dictionary().issuperset(words)
