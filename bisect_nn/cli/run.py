"""`nnbisect run` and `nnbisect replay`."""

from typing import Any

import click

import bisect_nn
from bisect_nn.cli import options


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("model")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    help="Where to write the model if its shapes are pinned (default: nnbisect-MODEL in this folder).",
)
@options.toolchain_options
@options.input_options
@options.output_options
def run(model: str, output: str | None, as_json: bool, quiet: bool, verbose: bool, **given: Any) -> int:
    """Run a model once in the sandbox: its verdict, what is offloaded, and for a failure the log.

    Exit status: 0 it passes, 1 it fails, 2 bad usage or input, 3 toolchain or device unusable.
    """
    folder = output or options.default_output(model)
    result = bisect_nn.run(model, output=folder, verbosity=options.verbosity(quiet, verbose), **given)
    return _report(result, as_json, quiet, verbose)


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("bundle")
@options.toolchain_options
@click.option(
    "--trust", is_flag=True, help="Allow the bundle's own script, driver and file options to be used."
)
@options.output_options
def replay(bundle: str, as_json: bool, quiet: bool, verbose: bool, **given: Any) -> int:
    """Tell whether a bundle (folder or zip) still fails.

    The installed backend runs the bundle's model. Nothing in the bundle is executed without --trust.

    Exit status: 0 it passes, 1 it fails, 2 bad usage or input, 3 toolchain or device unusable.
    """
    result = bisect_nn.replay(bundle, verbosity=options.verbosity(quiet, verbose), **given)
    return _report(result, as_json, quiet, verbose)


def _report(result: "bisect_nn.RunResult", as_json: bool, quiet: bool, verbose: bool) -> int:
    if as_json:
        options.print_json(result)
        return int(result.failed)
    from bisect_nn.cli.run_summary import run_summary

    options.print_text(run_summary(result, quiet, verbose))
    return int(result.failed)
