"""The redactor, which knows what is private on this machine and in this command."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bisect_nn.failure.masking import plain
from bisect_nn.failure.redact.everyday import is_everyday
from bisect_nn.failure.redact.known_words import SECRET, VALUE, identities, secrets_in, values_of
from bisect_nn.failure.redact.paths import (
    is_file_name,
    is_local_path,
    is_system_path,
    path_spans,
    path_spans_in_word,
)
from bisect_nn.failure.redact.secrets import is_secret_name, secret_spans

_SCRATCH = re.compile(r"/nnb-\w+/\d+(/?)")
_PRIVATE = "/<private>/"
_TEXT = re.compile(rb"[^\x00-\x1f]{3,4096}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_RELATIVE_PATH = re.compile(r"(?<![^\s='\"])\w[\w.-]*(?:/[\w.-]+)+")
# These names identify no one, and in a log or a command they are more likely to be the tool's own words.
_COMMON = (
    *("root", "user", "admin", "ubuntu", "debian", "runner", "localhost", "guest", "nobody", "default"),
    *("app", "build", "builder", "ci", "dev", "docker", "jenkins", "node", "server", "test", "worker"),
    *("board", "device", "host", "model", "target", "cpu", "gpu", "npu"),
)
# A secret or a URL this long is taken out even where it is part of a longer word.
_LONG = 12


class Redactor:
    """`folders` are the user's, and `typed` has the words of the user's command and options.

    A local path keeps its last part if that names a file.
    """

    def __init__(
        self, folders: Iterable[str | Path], devices: Iterable[str] = (), typed: Sequence[str] = ()
    ) -> None:
        paths = [word[start:end] for word in typed for start, end in path_spans_in_word(word)]
        named = [os.path.dirname(path) if is_file_name(path) else path for path in paths]
        known = {
            form
            for folder in (*folders, Path.home(), *named)
            for form in (os.path.abspath(folder), os.path.realpath(folder))
            if form != "/" and not is_system_path(form)
        }
        self._folders = _any_of(known - {"/tmp"}, r"(?<!>)", r"(?![\w-])")
        relative = (os.path.dirname(path) for word in typed for path in _RELATIVE_PATH.findall(word))
        parts = {part for folder in (*known, *relative) for part in folder.split("/")}
        self.folder_names = sorted(part for part in parts if not is_everyday(part))

        assigned = {one[1]: one[2] for one in map(_ASSIGNMENT.fullmatch, typed) if one}
        self._variables = {**os.environ, **{n: value for n, value in assigned.items() if is_secret_name(n)}}
        self._typed_secrets = {
            text[start:end] for text in (shlex.join(typed), *typed) for start, end in secret_spans(text)
        }
        found = [*values_of(self._variables), *((word, SECRET) for word in secrets_in(shlex.join(typed)))]
        found += ((secret, SECRET) for word in typed for secret in secrets_in(word))
        self._words = {word: kind for word, kind in found if kind == VALUE}
        self._words.update((word, kind) for word, kind in identities(devices).items() if word)
        self._words.update((word, kind) for word, kind in found if kind == SECRET)
        # A word that may be a part of a path waits until paths are gone.
        long = {word for word, kind in found if len(word) >= _LONG and (kind == SECRET or "://" in word)}
        whole = _any_of(self._words.keys() - long, r"(?<![A-Za-z0-9<])", r"(?![A-Za-z0-9>])")
        self._long_word = _any_of(long)
        self._word = re.compile(f"{self._long_word.pattern}|{whole.pattern}")
        self._setting = _any_of(self._variables, r"(?<![\w-])", r"""(?:=|["']?[ \t]*[:=][ \t]*)["']?""")

    def __call__(self, text: str) -> str:
        text = self._long_word.sub(self._marked, self._without_settings(plain(text)))
        text = _replaced(text, ((start, end, "<secret>") for start, end in secret_spans(text)))
        return self._word.sub(self._marked, self._without_paths(text))

    def script(self, text: str) -> str:
        """Redact a script, which needs its settings even where the environment has the same."""
        text = self._without_paths(text)
        known = (span for span in self._known_words(text) if span[2] != VALUE)
        return _replaced(text, ((start, end, f"<{kind}>") for start, end, kind in known))

    def is_in(self, content: bytes) -> bool:
        """Whether a file of any format holds a local path, a name, a device or a secret. Scratch in /tmp is none."""
        return any(kind != VALUE for _, kind in self.findings(content))

    def findings(self, content: bytes) -> Iterator[tuple[str, str]]:
        """Each local path and private word in a file of any format, with its kind."""
        for found in _TEXT.finditer(content):
            text = re.sub(r"(?<![\w/])/tmp/nnb-\w+/\d+", "scratch", found[0].decode(errors="replace"))
            # Bytes that are no text spell a short path now and then.
            paths = (text[start:end] for start, end in path_spans(text))
            local = [path for path in paths if len(path) > 7 and path.isascii() and is_local_path(path)]
            yield from ((path, "path") for path in local or self._folders.findall(text))
            yield from ((text[start:end], kind) for start, end, kind in self._known_words(text))

    def pattern(self, pattern: str) -> str:
        """A regular expression that matches what this one did, on any machine."""
        pattern = re.sub(r"(?:\.\*)(?:/[\w -]+(?=/))+", ".*", self._folders.sub(".*", pattern))
        return self._word.sub(lambda found: found[0] if found[0] in _COMMON else ".*", pattern)

    def private_words(self, word: str) -> Iterator[tuple[int, int, str]]:
        """Where a word of a command has a user name, host name, device or secret, and which of those it is."""
        secrets = [(0, len(word))] if word in self._typed_secrets else secret_spans(word)
        known = (span for span in self._known_words(word) if span[2] != VALUE)
        return disjoint([*((start, end, SECRET) for start, end in secrets), *known])

    def _known_words(self, text: str) -> Iterator[tuple[int, int, str]]:
        for found in () if is_system_path(text) and " " not in text else self._word.finditer(text):
            flag = re.search(r"(?:^|\s)--?$|\{$", text[max(found.start() - 4, 0) : found.start()])
            if len(found[0]) > 2 and found[0] not in _COMMON and not flag:
                yield found.start(), found.end(), self._words[found[0]]

    def _marked(self, found: re.Match[str]) -> str:
        """A common word is a name only in an address, such as root@board."""
        in_address = "@" in found.string[max(found.start() - 1, 0) : found.end() + 1]
        return f"<{self._words[found[0]]}>" if in_address or found[0] not in _COMMON else found[0]

    def _without_settings(self, text: str) -> str:
        """Beside its variable's name, a value goes however short or common it is."""
        spans = []
        for found in self._setting.finditer(text):
            name = found[0].rstrip("\"':= \t")
            value, start = self._variables.get(name), found.end()
            if value and text.startswith(value, start) and not text[start + len(value) :][:1].isalnum():
                spans.append((start, start + len(value), f"<{SECRET if is_secret_name(name) else VALUE}>"))
        return _replaced(text, spans)

    def _without_paths(self, text: str) -> str:
        spans = []
        for start, end in path_spans(text):
            if scratch := _SCRATCH.search(text, start, end):
                spans.append((start, scratch.end(), "" if scratch[1] else "."))
                continue
            known = self._folders.match(text, start)
            if known and known.end() > end:
                continue
            if known or is_local_path(text[start:end]):
                spans.append((start, end, _shortened(text[start:end])))
        text = _replaced(text, spans)
        # What is left of a known folder has one part, or a space or a bracket that hid its end.
        marked = self._folders.sub(_PRIVATE, text)
        return re.sub(rf"{_PRIVATE}[^\s:'\"()\[\],;=]*", lambda found: _shortened(found[0]), marked)


def _shortened(path: str) -> str:
    path, stop = path.rstrip("."), path[len(path.rstrip(".")) :]
    _, packages, inside = path.partition("/site-packages/")
    last = inside if packages else path.rpartition("/")[2] if is_file_name(path) else ""
    return f"<path>/{last}".removesuffix("/") + stop


def _any_of(words: Iterable[str], before: str = "", after: str = "") -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))
    return re.compile(f"{before}(?:{choices or '(?!)'}){after}")


def disjoint(spans: Iterable[tuple[int, int, str]]) -> Iterator[tuple[int, int, str]]:
    """In order, and of two that overlap only the one that starts first, or else the longer."""
    done = 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            done = end
            yield start, end, label


def _replaced(text: str, spans: Iterable[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, mark in disjoint(spans):
        pieces += [text[done:start], mark]
        done = end
    return "".join([*pieces, text[done:]])
