"""Remove the user's paths, names, devices and secrets from logs and command lines."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path

from bisect_nn.failure.masking import plain

_SYSTEM = re.compile(r"/(?:usr|bin|sbin|lib|lib64|dev|proc|sys|system|vendor|apex|dsp|data/local/tmp)(?:/|$)")
_SCRATCH = re.compile(r"[^\s'\"=:]*/nnb-\w+/\d+(/?)")
_PATH = re.compile(r"(?<![\w./<>~-])~?/(?:[^\s/:'\"()\[\],;=]+/)+[^\s/:'\"()\[\],;=]*")
_TEXT = re.compile(rb"[^\x00-\x1f]{3,4096}")
SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_KEY$|LICENSE")
# These names identify no one, and in a log or a command they are more likely to be the tool's own words.
_COMMON = (
    *("root", "user", "admin", "ubuntu", "debian", "runner", "localhost", "guest", "nobody", "default"),
    *("app", "build", "builder", "ci", "dev", "docker", "jenkins", "node", "server", "test", "worker"),
    *("board", "device", "host", "model", "target", "cpu", "gpu", "npu"),
)


def is_system_path(path: str) -> bool:
    return _SYSTEM.match(path) is not None


class Redactor:
    """Redacts text. `folders` are replaced whole, as they may hold spaces.

    Other local paths keep their last part.
    """

    def __init__(self, folders: Iterable[str | Path], devices: Iterable[str] = ()) -> None:
        known = {
            str(form) for f in (*folders, Path.home()) for form in (os.path.abspath(f), os.path.realpath(f))
        }
        private = sorted((f for f in known if f != "/" and not is_system_path(f)), key=len, reverse=True)
        self._folders = re.compile(
            "|".join(rf"{re.escape(folder)}(?![\w-])" for folder in private) or r"(?!)"
        )
        words = {os.environ.get("USER", ""): "<user>", os.environ.get("LOGNAME", ""): "<user>"}
        with contextlib.suppress(OSError, KeyError):
            words[getpass.getuser()] = "<user>"
        words.update(dict.fromkeys((socket.gethostname(), socket.gethostname().partition(".")[0]), "<host>"))
        for device in (*devices, f"adb:{os.environ.get('ANDROID_SERIAL', '')}"):
            address = device.partition(":")[2].removeprefix("ssh://")
            parts = (part for part in re.split("[@:]", address) if not part.isdigit())
            words.update(dict.fromkeys((address, *parts), "<device>"))
        secrets = (
            value for name, value in os.environ.items() if SECRET_VARIABLE.search(name) and len(value) > 7
        )
        words.update(dict.fromkeys(secrets, "<secret>"))
        self._words = {word: mark for word, mark in words.items() if word}
        choices = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True)))
        self._word = re.compile(rf"(?<![A-Za-z0-9<])(?:{choices})(?![A-Za-z0-9>])")

    def __call__(self, text: str) -> str:
        text = _SCRATCH.sub(lambda found: "" if found[1] else ".", plain(text))
        text = _PATH.sub(self._path, self._folders.sub("/<private>", text)).replace("/<private>", "<path>")
        return self._word.sub(self._marked, text)

    def is_in(self, content: bytes) -> bool:
        """Whether a file of any format holds a local path, a name, a device or a secret. Scratch in /tmp is none."""
        for found in _TEXT.finditer(content):
            text = re.sub(r"(?<![\w/])/tmp/nnb-\w+/\d+", "scratch", found[0].decode(errors="replace"))
            # Bytes that are no text spell a short path now and then.
            paths = (path for path in _PATH.finditer(text) if len(path[0]) > 7 and path[0].isascii())
            local = any(self._path(path) != path[0] for path in paths)
            if local or self._folders.search(text) or any(self.private_words(text)):
                return True
        return False

    def pattern(self, pattern: str) -> str:
        """A regular expression that matches what this one did, on any machine."""
        pattern = self._folders.sub(".*", pattern)
        return self._word.sub(lambda found: found[0] if found[0] in _COMMON else ".*", pattern)

    def private_words(self, text: str) -> Iterator[tuple[re.Match[str], str]]:
        """Each user name, host name, device or secret in `text`, and which of those it is."""
        for found in () if is_system_path(text) else self._word.finditer(text):
            flag = re.search(r"(?:^|\s)--?$|\{$", text[: found.start()])
            if len(found[0]) > 2 and found[0] not in _COMMON and not flag:
                yield found, self._words[found[0]].strip("<>")

    def _marked(self, found: re.Match[str]) -> str:
        """A common word is a name only in an address, such as root@board."""
        in_address = "@" in found.string[max(found.start() - 1, 0) : found.end() + 1]
        return self._words[found[0]] if in_address or found[0] not in _COMMON else found[0]

    @staticmethod
    def _path(found: re.Match[str]) -> str:
        path = found[0]
        top = path.split("/")[1]
        # A vendor's build paths tell the vendor something, and do not exist here.
        if is_system_path(path) or not (
            top == "<private>" or path[0] == "~" or os.path.exists(f"/{top[:200]}")
        ):
            return path
        _, packages, inside = path.partition("/site-packages/")
        return f"<path>/{inside if packages else path.rpartition('/')[2]}"
