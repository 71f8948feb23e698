"""The words that are private on this machine: its user, its name, its devices and its environment."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterable, Iterator, Mapping

from bisect_nn.failure.redact.everyday import is_everyday
from bisect_nn.failure.redact.paths import is_local_path, is_system_path
from bisect_nn.failure.redact.secrets import is_secret_name, secret_spans

SECRET, VALUE = "secret", "value"
# These name a terminal, a language or a toolchain's environment, and their values are words that logs have anyway.
_HARMLESS_VARIABLE = re.compile(
    r"(?:COLOR)?TERM|LANG(?:UAGE)?|LC_\w+|TZ|SHELL|EDITOR|VISUAL|PAGER|CC|CXX|CONDA_(?:DEFAULT_ENV|PROMPT_MODIFIER)"
    r"|VIRTUAL_ENV_PROMPT|(?:HOST|MACH|OS|CPU)TYPE|USER|LOGNAME|HOSTNAME"
)


def identities(devices: Iterable[str]) -> dict[str, str]:
    """Each word with what it names."""
    words = {os.environ.get("USER", ""): "user", os.environ.get("LOGNAME", ""): "user"}
    with contextlib.suppress(OSError, KeyError):
        words[getpass.getuser()] = "user"
    words.update(dict.fromkeys((socket.gethostname(), socket.gethostname().partition(".")[0]), "host"))
    for device in (*devices, f"adb:{os.environ.get('ANDROID_SERIAL', '')}"):
        address = device.partition(":")[2].removeprefix("ssh://")
        parts = (part for part in re.split("[@:]", address) if not part.isdigit())
        words.update(dict.fromkeys((address, *parts), "device"))
    return words


def values_of(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The values to take out wherever they stand, each with its kind."""
    for name, value in variables.items():
        yield from ((word, SECRET) for word in secrets_in(value))
        # A log may have each line of a value by itself.
        for line in (line.strip() for line in value.splitlines()):
            if is_secret_name(name):
                yield from [(line, SECRET)] if _stands_out(line) else ()
            elif not (is_everyday(line) or _is_found_as_path(line) or _HARMLESS_VARIABLE.fullmatch(name)):
                yield line, VALUE


def _is_found_as_path(value: str) -> bool:
    return value[0] == "/" and value.count("/") > 1 and (is_system_path(value) or is_local_path(value))


def secrets_in(text: str) -> Iterator[str]:
    for start, end in secret_spans(text):
        secret = text[start:end]
        yield from filter(_stands_out, (secret, secret.partition(":")[2]))


def _stands_out(secret: str) -> bool:
    """One common word or a small number is taken out only beside its name, or logs would be garbled."""
    return not (is_everyday(secret) and (len(secret) < 4 or secret.isalpha()))
