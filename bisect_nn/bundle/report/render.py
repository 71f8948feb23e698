"""Render the bundle's templates, with filters that keep names and log text from being read as markup."""

import re
import shlex
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from bisect_nn.bundle.report.wording import Row
from bisect_nn.text.units import counted

if TYPE_CHECKING:
    import jinja2

_POSTED_WIDTH = 240
_PLAIN = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9 ,.;()='-]|: |(?<=[A-Za-z0-9])_(?=[A-Za-z0-9]))*")


def render(name: str, **values: Any) -> str:
    return _environment().get_template(f"{name}.j2").render(**values)


def compile_templates() -> None:
    """Rendering does this too, when it has to."""
    for name in _environment().list_templates():
        _environment().get_template(name)


def one_line(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


def code_span(text: object) -> str:
    """Markdown for text that is shown as it is, whatever it holds."""
    line = one_line(text)
    ticks = _longer_than_any(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def prose(text: str) -> str:
    """Return the text unchanged if it has no Markdown syntax, and otherwise as a code span."""
    return text if _PLAIN.fullmatch(text) and "www." not in text else code_span(text)


def code_block(lines: Sequence[str]) -> str:
    text = "\n".join(map(one_line, lines))
    ticks = _longer_than_any(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def clip(line: str, width: int = _POSTED_WIDTH) -> str:
    return line if len(line) <= width else f"{line[: width // 2]} ... {line[-(width // 2) :]}"


def ends(lines: Sequence[str], most: int, width: int = _POSTED_WIDTH) -> list[str]:
    """The start and the end of a long text."""
    if len(lines) > most:
        head = most // 4
        lines = [*lines[:head], f"[{len(lines) - most:,} lines left out]", *lines[head - most :]]
    return [clip(line, width) for line in lines]


def table(rows: Sequence[Row]) -> list[str]:
    """Lay the trigger table out as plain text. Every forum shows that alike, and no name can end a cell in it."""
    widths = [max(len(getattr(row, key)) for row in rows) for key in ("topic", "conclusion")]
    return [
        f"{row.topic:{widths[0]}}  {row.conclusion:{widths[1]}}  {clip(row.change, 120)}: {row.result}"
        + (f" ({clip(row.detail, 120)})" if row.detail else "")
        for row in rows
    ]


def _longer_than_any(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


@cache
def _environment() -> "jinja2.Environment":
    return make_environment(str(__package__))


def make_environment(package: str) -> "jinja2.Environment":
    """A Jinja environment for the `templates` folder of `package`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(["html.j2", "svg.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        quote=lambda word: shlex.quote(str(word)),
        one_line=one_line,
        code=code_span,
        prose=prose,
        block=code_block,
        counted=counted,
        clip=clip,
        ends=ends,
        table=table,
    )
    return environment
