"""Find absolute paths in text, in whatever form a command or a log has them."""

import os
import re
from collections.abc import Iterator

_SYSTEM = re.compile(r"/(?:usr|bin|sbin|lib|lib64|dev|proc|sys|system|vendor|apex|dsp|data/local/tmp)(?:/|$)")
# A path may stand by itself, be glued to a flag as in -I/opt, or follow a scheme as in file:///opt.
_LEAD = r"(?:(?<![\w-])-[A-Za-z]+|\bfile:(?://(?:localhost)?)?|:///?|(?<![\w./<>~}*-]))"
_PART = r"(?:\\ |[^\s/:'\"`()\[\],;=|&])+"
_START = re.compile(rf"{_LEAD}(?=~?/{_PART}/)")
_REST = re.compile(rf"(?:/+{_PART})*/*")
_PART_ONLY = re.compile(_PART)
# The rest of a folder's name with spaces in it is known by the slash that follows.
_SPACED = re.compile(rf"(?: (?![-.~]){_PART}){{1,2}}?(?=/{_PART})")
_WHOLE = re.compile(r"(-[A-Za-z]+|[\w.-]+=(?:file://)?|file://)?(/(?:(?! [-/])[^{}:;|&<>$\n])+)")
_FILE_NAME = re.compile(r".+\.(?:[A-Za-z]\w{0,9}|so(?:\.\d+)+)")


def is_system_path(path: str) -> bool:
    return _SYSTEM.match(path) is not None


def is_local_path(path: str) -> bool:
    """A vendor's build paths tell the vendor something, and do not exist here."""
    return not is_system_path(path) and (path[0] == "~" or os.path.exists(f"/{path.split('/')[1][:200]}"))


def is_file_name(path: str) -> bool:
    """Whether the last part of a path names a file. A folder's name is often the project's or the customer's."""
    return os.path.isfile(path) or bool(
        not os.path.isdir(path) and _FILE_NAME.fullmatch(path.rpartition("/")[2])
    )


def path_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where `text` has a path of two parts or more."""
    at = 0
    while found := _START.search(text, at):
        start = found.end()
        at = _end_of_path(text, _end_of_existing(text, start))
        yield start, at


def path_spans_in_word(word: str) -> Iterator[tuple[int, int]]:
    """The same for one word of a command. If it is all one path, its spaces are part of that."""
    whole = _WHOLE.fullmatch(word)
    is_command = whole and " " in whole[2] and os.path.isfile(whole[2].partition(" ")[0])
    yield from [whole.span(2)] if whole and not is_command else path_spans(word)


def _end_of_existing(text: str, start: int) -> int:
    """The file system knows where a name with spaces or brackets ends."""
    end = start + (text[start] == "~")
    while os.path.isdir(os.path.expanduser(text[start:end]) or "/") and text[end : end + 1] == "/":
        name = re.split("[/\n]", text[end + 1 : end + 256])[0]
        plain = _PART_ONLY.match(name)
        ends = (edge.start() for edge in re.finditer(r"(?![\w.-])", name))
        longer = [size for size in ends if size > (plain.end() if plain else 0)]
        folder = os.path.expanduser(text[start : end + 1])
        size = next(
            (n for n in reversed(longer) if os.path.lexists(folder + name[:n])), plain.end() if plain else 0
        )
        if not size:
            break
        end += 1 + size
    return end


def _end_of_path(text: str, end: int) -> int:
    while True:
        rest = _REST.match(text, end)
        assert rest is not None
        spaced = _SPACED.match(text, end := rest.end())
        if (
            not spaced
            or text[end - 1] == "/"
            or _FILE_NAME.fullmatch(text[text.rfind("/", 0, end) + 1 : end])
        ):
            return end
        end = spaced.end()
