"""`nnbisect fix`."""

from pathlib import Path
from typing import Any

import click

import bisect_nn
from bisect_nn.cli import options


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("model")
@options.output_folder
@click.option(
    "--allow",
    metavar="split|precision",
    multiple=True,
    help="Move pre- or post-processing to the CPU; or change the numbers, by a measured error.",
)
@click.option("--apply", metavar="DIR/fixed", help="Repeat the steps of an earlier fix, without searching.")
@options.toolchain_options
@options.input_options
@options.limit_options
@click.option(
    "--no-bundles", "bundles", flag_value=False, default=True, help="Write no bundle for each cause."
)
@options.bundle_options
@options.output_options
def fix(model: str, output: str | None, as_json: bool, quiet: bool, verbose: bool, **given: Any) -> int:
    """Change the model or its options until the whole of it passes.

    \b
      nnbisect fix model.onnx --backend ort-qnn --option soc_model=57 --require-offload all
      nnbisect fix model.onnx --cmd 'compile {model}' --allow split
      nnbisect fix --apply nnbisect-model/fixed retrained.onnx

    If it is stopped, the same command goes on where it was.

    Exit status: 0 the whole model passes, 1 it does not, 2 bad usage or input, 3 toolchain or device unusable,
    130 interrupted.
    """
    folder = output or _default_output(model, given["apply"])
    report = bisect_nn.fix(model, output=folder, verbosity=options.verbosity(quiet, verbose), **given)
    if as_json:
        options.print_json(report)
    else:
        from bisect_nn.cli.fix_summary import fix_summary

        options.print_text(fix_summary(report, verbose))
    return int(not report.passes)


def _default_output(model: str, steps: str | None) -> str:
    """A new export often has the old one's name, and its fix must not take the place of the steps."""
    folder = options.default_output(model)
    holds_steps = steps and Path(steps).resolve().is_relative_to(Path(folder).resolve())
    return f"{folder}-applied" if holds_steps else folder
