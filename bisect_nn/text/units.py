"""Durations and sizes as people write them."""

import re

from bisect_nn.errors import InputError

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)\s*"


def parse_duration(text: str | float) -> float:
    """Seconds, from `90`, `90s`, `30m` or `1h30m`."""
    written = str(text).strip().lower()
    parts = re.findall(rf"{_NUMBER}([a-z]*)", written)
    whole = re.fullmatch(r"[\d.\sa-z]+", written) and not re.sub(rf"{_NUMBER}[a-z]*\s*", "", written)
    if whole and all(unit in _SECONDS for _, unit in parts) and (len(parts) == 1 or all(u for _, u in parts)):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        if 0 < seconds < 1e9:
            return seconds
    raise InputError(f"{text!r} is not a duration. Write it like 90s, 30m or 1h30m.")


def parse_size(text: str | int) -> int:
    """Bytes, from `512M`, `8G` or `8GiB`. An int is in bytes already."""
    if isinstance(text, int) and text >= 1 << 20:
        return text
    found = re.fullmatch(rf"{_NUMBER}(?:([kmgt])i?)?b?", str(text).strip().lower())
    size = float(found[1]) * 1024 ** " kmgt".index(found[2] or " ") if found else 0
    if not 1 << 20 <= size < 1 << 60:
        raise InputError(f"{text!r} is not an amount of memory. Give it with its unit, like 512M or 8G.")
    return int(size)


def size_text(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def memory_text(size: int) -> str:
    """An amount of memory in the units of `parse_size`, so that a limit is shown as it was given."""
    power = next((power for power in (4, 3) if size >= 1024**power and size * 4 % 1024**power == 0), 0)
    power = power or (3 if size >= 1 << 30 and size % (1 << 20) else 2)
    return f"{round(size / 1024**power, 2):.10g} {' KMGT'[power]}iB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
