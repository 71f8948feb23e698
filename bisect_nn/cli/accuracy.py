"""`nnbisect accuracy`."""

from typing import Any

import click

import bisect_nn
from bisect_nn.cli import options


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("model")
@options.output_folder
@options.toolchain_options
@options.input_options
@click.option("--float-model", metavar="FILE", help="For a quantized MODEL, the one that it was made from.")
@options.limit_options
@options.output_options
def accuracy(model: str, output: str | None, as_json: bool, quiet: bool, verbose: bool, **given: Any) -> int:
    """Tell how far off the outputs are, why, and which layers lose it.

    With --min-sqnr or --min-cosine, it also finds the fewest layers to put in higher precision.

    \b
      nnbisect accuracy model.onnx --backend ort-qnn-int8 --inputs samples/ --min-sqnr 30
      nnbisect accuracy model.qdq.onnx --float-model model.onnx --inputs samples/

    Exit status: 0 the outputs are good enough as they are, 1 they are not, 2 bad usage or input, 3 toolchain or
    device unusable, 130 interrupted.
    """
    folder = output or options.default_output(model)
    report = bisect_nn.accuracy(model, output=folder, verbosity=options.verbosity(quiet, verbose), **given)
    if as_json:
        options.print_json(report)
    else:
        from bisect_nn.cli.accuracy_summary import accuracy_summary

        options.print_text(accuracy_summary(report, verbose))
    return int(not report.passes)
