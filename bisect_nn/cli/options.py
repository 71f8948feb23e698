"""Options that several commands share."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])

INTERRUPTED = 130
"""The exit status after Ctrl-C, as a shell would give it."""
_LATEST = "latest"
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def _stacked(*decorators: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _pairs(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if bad := [text for text in given if not text.partition("=")[0] or "=" not in text]:
        raise click.BadParameter(f"{bad[0]!r} is not KEY=VALUE")
    return dict(text.split("=", 1) for text in given)


def _release(_context: click.Context, _parameter: click.Parameter, given: str | None) -> bool | str:
    if given and not (given == _LATEST or given[0].isdigit()):
        raise click.BadParameter(
            f"{given!r} is not a version. If that is your model, put it before --install"
        )
    return given == _LATEST or given or False


toolchain_options = _stacked(
    click.option(
        "--backend", metavar="NAME|FOLDER", help="The toolchain (default: ort). See `nnbisect backends`."
    ),
    click.option(
        "--cmd",
        metavar="TEMPLATE",
        help="Any program instead, as 'tool {model}'. Also {inputs}, {input_list}, {outputs}, {workdir} "
        "and {repeat}.",
    ),
    click.option("--python", metavar="PATH", help="The interpreter of the toolchain's own environment."),
    click.option(
        "--install",
        is_flag=False,
        flag_value=_LATEST,
        metavar="[VERSION]",
        callback=_release,
        help="Get the backend's toolchain with pip, into an environment that is kept.",
    ),
    click.option("--sdk", metavar="FOLDER", help="The vendor's SDK, in place of its environment variable."),
    click.option(
        "--option", "options", metavar="KEY=VALUE", multiple=True, callback=_pairs, help="For the backend."
    ),
    click.option("--stop-after", type=click.Choice(["compile"]), help="Skip inference."),
    click.option(
        "--device", "devices", metavar="adb[:SERIAL]|ssh:HOST", multiple=True, help="Repeat for a pool."
    ),
    click.option(
        "--device-wait", metavar="TIME", help="How long to wait for a lost device or licence (default: 2m)."
    ),
    click.option("--run-cmd", metavar="TEMPLATE", help="Your own program in place of the vendor's runner."),
    click.option("--container", metavar="IMAGE", help="Run the toolchain in this container."),
    click.option("--match", metavar="REGEX", help="The failure's log must have this."),
    click.option("--expect-file", metavar="GLOB", help="Exit 0 without this file is a null build."),
    click.option(
        "--produces",
        metavar="FILE",
        help="The command writes this model, which must load, and with --compare agree.",
    ),
    click.option(
        "--ignore-child-deaths",
        is_flag=True,
        help="A helper's crash is harmless if the toolchain survives it.",
    ),
    click.option(
        "--require-offload", metavar="all|90%", help="Fewer nodes than this on the accelerator is a failure."
    ),
    click.option("--compare", is_flag=True, help="Wrong numbers count as a failure."),
    click.option("--rtol", type=float, help="Relative tolerance (default: by the backend's precision)."),
    click.option("--atol", type=float, help="Absolute tolerance."),
    click.option(
        "--min-sqnr", type=float, metavar="DB", help="Compare each whole output by its SQNR instead."
    ),
    click.option(
        "--min-cosine", type=float, metavar="X", help="Compare each whole output by its cosine instead."
    ),
    click.option(
        "--precision",
        metavar="float32|float16|int8",
        help="What the toolchain computes in (default: the backend's).",
    ),
    click.option(
        "--repeat", type=int, metavar="N", help="Infer N times in each run, for races and second-run faults."
    ),
    click.option(
        "--timeout", metavar="TIME", help="For each run (default: 30m for the original, then adapted)."
    ),
    click.option(
        "--memory", metavar="SIZE", help="For each run, such as 8G (default: 3/4 of the machine's)."
    ),
    click.option(
        "--cache-key",
        metavar="TEXT",
        help="Stored runs count only under the same text, such as the SDK's build.",
    ),
    click.option(
        "--no-warm",
        "warm",
        flag_value=False,
        default=True,
        help="Start the toolchain anew for each run, and never fork it.",
    ),
)

input_options = _stacked(
    click.option(
        "--input-shape",
        "input_shapes",
        metavar="NAME:1x3x224x224",
        multiple=True,
        help="For a dynamic input.",
    ),
    click.option(
        "--inputs", metavar="PATH", multiple=True, help="Real data: .npz, .npy, test data or an input list."
    ),
    click.option(
        "--calibration", metavar="PATH", multiple=True, help="Samples for the quantizer, in the same forms."
    ),
)

output_folder = click.option(
    "-o", "--output", metavar="DIR", help="Where to write (default: nnbisect-MODEL in this folder)."
)

limit_options = _stacked(
    click.option("--max-runs", type=int, metavar="N", help="At most this many toolchain runs in all."),
    click.option("--budget", metavar="TIME", help="At most this long in all, such as 30m."),
    click.option(
        "-j", "--jobs", type=int, metavar="N", help="Runs at once (default: 1, or one on each device)."
    ),
)

bundle_options = _stacked(
    click.option("--keep-weights", is_flag=True, help="Leave your weights and input values in the bundle."),
    click.option("--keep-names", is_flag=True, help="Leave your node and tensor names in the bundle."),
    click.option(
        "--include",
        metavar="FILE",
        multiple=True,
        help="Pack this file, such as your --cmd script, as it is.",
    ),
    click.option("--no-backtrace", "backtrace", flag_value=False, default=True, help="Do not run gdb."),
    click.option(
        "--no-explain", "explain", flag_value=False, default=True, help="Skip the experiments on the trigger."
    ),
)

output_options = _stacked(
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    click.option("-q", "--quiet", is_flag=True, help="No progress."),
    click.option("-v", "--verbose", is_flag=True, help="More detail."),
)


def default_output(given: str) -> str:
    return f"nnbisect-{Path(given).stem}"


def verbosity(quiet: bool, verbose: bool) -> int:
    return 0 if quiet else 2 if verbose else 1


def print_json(result: Any) -> None:
    content = dataclasses.asdict(result) if dataclasses.is_dataclass(result) else result  # type: ignore[arg-type]
    click.echo(json.dumps(content, indent=1, default=str))


def print_text(text: str) -> None:
    from bisect_nn.text.progress import for_terminal

    click.echo(for_terminal(text))
