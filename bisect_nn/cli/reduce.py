"""`nnbisect MODEL`."""

from typing import Any

import click

import bisect_nn
from bisect_nn.cli import options


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("model")
@options.output_folder
@options.toolchain_options
@click.option(
    "--ask", is_flag=True, help="Judge each candidate yourself, for a board or GUI that cannot be scripted."
)
@options.input_options
@options.limit_options
@click.option(
    "--all", is_flag=True, help="Go on after the first cause: one bundle for each distinct failure."
)
@options.bundle_options
@click.option(
    "--also", metavar="BACKEND", multiple=True, help="Report how the result does on this backend too."
)
@click.option(
    "--no-workaround", "workaround", flag_value=False, default=True, help="Skip the search for one."
)
@options.output_options
def reduce(model: str, output: str | None, as_json: bool, quiet: bool, verbose: bool, **given: Any) -> int:
    """Shrink MODEL to the smallest one with the same failure, and write a repro bundle that is safe to post.

    \b
      nnbisect model.onnx --backend snpe-gpu --device adb
      nnbisect model.onnx --python venv/bin/python --compare
      nnbisect model.onnx --cmd 'trtexec --onnx={model}'

    If it is stopped, the same command goes on where it was.

    Exit status: 0 bundle written, 1 the model does not fail, 2 bad usage or input, 3 toolchain or device
    unusable, 130 interrupted.
    """
    folder = output or options.default_output(model)
    try:
        result = bisect_nn.reduce(model, output=folder, verbosity=options.verbosity(quiet, verbose), **given)
    except bisect_nn.Interrupted as stop:
        if stop.finished:
            _show(stop.finished, as_json)
            click.echo(
                f"nnbisect: interrupted after the bundle in {stop.partial} was written. "
                "The same command goes on from here.",
                err=True,
            )
            return options.INTERRUPTED
        click.echo(
            f"nnbisect: interrupted. The best model so far ({stop.nodes:,} nodes) is in {stop.partial}; it is not "
            "scrubbed, so do not post it. The same command goes on from here.",
            err=True,
        )
        return options.INTERRUPTED
    _show(result, as_json)
    return 0


def _show(result: "bisect_nn.Reduction", as_json: bool) -> None:
    if as_json:
        options.print_json(result)
    else:
        from bisect_nn.cli.summary import summary

        options.print_text(summary(result))
