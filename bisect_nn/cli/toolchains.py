"""`nnbisect backends` and `nnbisect doctor`."""

from typing import Any

import click

from bisect_nn.cli import options


@click.command(context_settings=options.SETTINGS)
@click.option("--python", metavar="PATH", help="Look in this interpreter's environment.")
@options.output_options
def backends(python: str | None, as_json: bool, quiet: bool, verbose: bool) -> int:
    """List the backends: what is installed, and what each was tested against."""
    from bisect_nn.doctor import survey

    found = survey(python)
    if as_json:
        options.print_json(
            [
                {
                    **{
                        key: getattr(one.backend, key)
                        for key in ("name", "summary", "tested_against", "folder")
                    },
                    "installed": one.version,
                    "problem": one.problem,
                    "options": {key: option.help for key, option in one.backend.options.items()},
                }
                for one in found
            ]
        )
        return 0
    rows = [("backend", "installed", "tested against", "")]
    for one in found:
        installed = "no" if one.version is None else one.version or "yes"
        rows.append((one.backend.name, installed, one.backend.tested_against, one.backend.summary))
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(4)]
    for row, entry in zip(rows, [None, *found], strict=True):
        options.print_text(
            "".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )
        if verbose and entry:
            details = [f"folder: {entry.backend.folder}", *filter(None, [entry.problem])]
            for key, option in entry.backend.options.items():
                details.append(
                    f"--option {key}={'|'.join(option.choices) or option.default or '...'}: {option.help}"
                )
            options.print_text("\n".join(f"    {line}" for line in details))
    return 0


@click.command(context_settings=options.SETTINGS)
@options.toolchain_options
def doctor(backend: str | None, **given: Any) -> int:
    """Find a toolchain, run a trivial model on it, and say what to fix.

    Exit status: 0 it works, 2 bad usage, 3 toolchain or device unusable.
    """
    from bisect_nn.api import make_config
    from bisect_nn.doctor import check_toolchain
    from bisect_nn.progress import ShownProgress
    from bisect_nn.toolchain.debugger import gdb

    for checkup in check_toolchain(make_config(backend, given), ShownProgress().note):
        where = f" on {checkup.device}" if checkup.device else ""
        stages = f" every stage ({', '.join(checkup.stages)})" if checkup.stages else ""
        options.print_text(f"ok: {checkup.version or 'the toolchain'}{where}: a trivial model passes{stages}")
    if not gdb():
        options.print_text("note: install gdb to get backtraces of crashes on this machine")
    return 0
