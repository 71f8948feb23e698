"""`nnbisect versions`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from bisect_nn.cli import options
from bisect_nn.errors import InputError

if TYPE_CHECKING:
    from bisect_nn.versions.bisection import Boundary

_REPEATED = {
    "python": click.Option(
        ["--python", "pythons"],
        metavar="PATH",
        multiple=True,
        help="A release's interpreter: repeat it, good one first. With --package, the one to install for.",
    ),
    "sdk": click.Option(
        ["--sdk", "sdks"], metavar="FOLDER", multiple=True, help="A release's SDK: repeat it, good one first."
    ),
}


@click.command(context_settings=options.SETTINGS, no_args_is_help=True)
@click.argument("model")
@click.option("--package", metavar="NAME", help="Search the releases that pip offers of this package.")
@click.option("--good", metavar="RELEASE", help="With --package: one that passes.")
@click.option("--bad", metavar="RELEASE", help="With --package: one that fails.")
@click.option(
    "--with", "extra", metavar="REQUIREMENT", multiple=True, help="Install this beside each release."
)
@click.option("--any-failure", is_flag=True, help="A release that fails in another way is bad, not skipped.")
@click.option("--passes", default=2, metavar="N", help="A release is good after this many (default: 2).")
@options.toolchain_options
@options.input_options
@options.output_options
def versions(
    model: str,
    package: str | None,
    good: str | None,
    bad: str | None,
    extra: tuple[str, ...],
    pythons: tuple[str, ...],
    sdks: tuple[str, ...],
    any_failure: bool,
    passes: int,
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **given: Any,
) -> int:
    """Find the first toolchain release that fails on a model or bundle.

    \b
      nnbisect versions model.onnx --package onnxruntime --good 1.18.1 --bad 1.22.0
      nnbisect versions model.onnx --python old/bin/python --python mid/bin/python --python new/bin/python
      nnbisect versions model.onnx --cmd '{sdk}/bin/tool {model}' --sdk sdk-2.1 --sdk sdk-2.2 --sdk sdk-2.3

    Releases that cannot be installed, cannot read the model or fail in another way are skipped.

    Exit status: 0 found, 1 the bad end does not fail, 2 bad usage or input, 3 too few releases are usable.
    """
    from pathlib import Path

    from bisect_nn.bundle.source import located
    from bisect_nn.inputs import InputSpec
    from bisect_nn.text.progress import Progress, ShownProgress
    from bisect_nn.toolchain.config import make_config
    from bisect_nn.versions.bisection import find_boundary
    from bisect_nn.versions.releases import listed, published

    if (package or good or bad or extra) and not (package and good and bad):
        raise InputError("--package, --good and --bad go together, and --with needs them.")
    if package and max(len(pythons), len(sdks)) > 1:
        raise InputError(
            "--package finds the releases itself, so it takes at most one --python and one --sdk."
        )
    spec = InputSpec(given.pop("input_shapes"), given.pop("inputs"), given.pop("calibration"))
    with located(Path(model), spec) as source:
        config = source.config(make_config(given.pop("backend"), given))
        if package and good and bad:
            base, sdk = next(iter(pythons), None), next(iter(sdks), None)
            releases = published(config, package, good, bad, extra, base, sdk)
        else:
            releases = listed(config, pythons, sdks)
        progress = Progress() if quiet else ShownProgress()
        needed = max(passes, source.passes_needed) if passes > 0 else passes
        boundary = find_boundary(source.path, source.spec, releases, needed, any_failure, progress)
    if as_json:
        options.print_json(boundary)
    else:
        options.print_text("\n".join(f"{head:11}{text}" for head, text in _rows(boundary, verbose)))
    return 0


versions.params = [_REPEATED.get(parameter.name or "", parameter) for parameter in versions.params]


def _rows(boundary: "Boundary", verbose: bool) -> Iterator[tuple[str, str]]:
    from bisect_nn.search.bisect_with_skips import Mark

    for head, probe in (("Last good", boundary.last_good), ("First bad", boundary.first_bad)):
        yield (
            head,
            probe.release + (f" ({probe.version})" if probe.version not in ("", probe.release) else ""),
        )
        if probe.python and probe.python != probe.release:
            yield "", f"--python {probe.python}"
    if boundary.between:
        yield "Unsure", f"it may have begun in {', '.join(boundary.between)}, which could not be judged"
    yield "Failure", boundary.first_bad.summary
    for probe in boundary.tried:
        if verbose or probe.answer is Mark.SKIP:
            yield probe.answer.value.capitalize(), f"{probe.release}: {probe.summary}"
    yield "Tried", f"{len(boundary.tried)} of {boundary.releases} releases"
