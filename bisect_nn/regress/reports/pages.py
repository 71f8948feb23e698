"""summary.md and index.html."""

from functools import cache
from urllib.parse import quote

import jinja2

from bisect_nn.bundle.report.render import code_span, make_environment
from bisect_nn.regress.reports import layout
from bisect_nn.regress.reports.summary import Summary
from bisect_nn.regress.reports.trends import trends
from bisect_nn.regress.state.baseline import State
from bisect_nn.text.progress import for_terminal


def page(name: str, summary: Summary) -> str:
    values = {"rows": layout.rows(summary), "unexplained": layout.unexplained(summary), "states": list(State)}
    return _environment().get_template(f"{name}.j2").render(summary=summary, **values)


@cache
def _environment() -> jinja2.Environment:
    environment = make_environment(__package__)
    environment.filters.update(
        label=layout.label,
        shrinkage=layout.shrinkage,
        trends=trends,
        visible=for_terminal,
        link=quote,
        # In a Markdown table a bar ends the cell, even inside a code span.
        cell=lambda text: code_span(text).replace("|", "\\|"),
    )
    return environment
