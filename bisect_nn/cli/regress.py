"""`nnbisect regress`."""

from pathlib import Path
from typing import Any

import click

from bisect_nn.cli import options


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("suite")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    help="The store and the reports (default: nnbisect-SUITE in this folder).",
)
@click.option("--accept", is_flag=True, help="Take the failures of this run into the baseline.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Runs at once (default: 1, or one on each device).")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster.")
@click.option("--budget", metavar="TIME", help="For all reductions together (default: the suite's, or 1h).")
@click.option(
    "--no-reduce", "reduce", flag_value=False, default=True, help="Group failures, but reduce none."
)
@options.output_options
def regress(
    suite: str,
    output: str | None,
    budget: str | None,
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **given: Any,
) -> int:
    """Run a suite against its stored baseline, and reduce what newly broke.

    SUITE is a TOML file, with paths relative to itself. The smallest is:

    \b
      [[models]]
      path = "models/*.onnx"
      [[toolchains]]
      name = "ort"
      backend = "ort"
      python = "venv/bin/python"

    The first run records the baseline. Keep DIR from night to night, and open its index.html. If a run is
    stopped, the same command goes on where it was.

    Exit status: 0 nothing new, 1 a failure that is neither fixed nor accepted, 2 bad usage or a model that
    cannot be read, 3 a toolchain or device unusable, 130 interrupted.
    """
    from bisect_nn.regress.reports.terminal import terminal
    from bisect_nn.regress.run import RegressOptions, run_regression
    from bisect_nn.text.units import parse_duration

    folder = Path(output or options.default_output(suite))
    seconds = None if budget is None else parse_duration(budget)
    settings = RegressOptions(budget=seconds, verbosity=options.verbosity(quiet, verbose), **given)
    summary = run_regression(Path(suite), folder, settings)
    if as_json:
        options.print_json(summary)
    else:
        options.print_text(terminal(summary, folder, verbose))
    return summary.exit_status
