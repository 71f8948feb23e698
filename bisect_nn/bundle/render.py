"""The bundle's templates."""

import re
import shlex
from functools import cache
from typing import Any

import jinja2

from bisect_nn.units import counted, size_text


def render(name: str, **values: Any) -> str:
    return _environment().get_template(f"{name}.j2").render(**values)


def one_line(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


def code_span(text: object) -> str:
    """Markdown for text that is shown as it is, whatever it holds."""
    line = one_line(text)
    ticks = _longer_than_any(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def code_block(text: str) -> str:
    ticks = _longer_than_any(text, 3)
    return f"{ticks}text\n" + "\n".join(map(one_line, text.strip("\n").split("\n"))) + f"\n{ticks}"


def _longer_than_any(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


@cache
def _environment() -> jinja2.Environment:
    return make_environment("bisect_nn.bundle")


def make_environment(package: str) -> jinja2.Environment:
    """For the `templates` folder of this package."""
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
        block=code_block,
        counted=counted,
        size=size_text,
    )
    return environment
