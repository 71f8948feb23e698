"""python -m scripts.field [COMMAND]    results go to stdout as Markdown, progress to stderr"""

import os
import shlex
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import click
import onnx

from bisect_nn.toolchain.environments import cache_root
from scripts.field import measurement, shipping, tables
from scripts.field.case import Case
from scripts.field.cases import CASES
from scripts.field.judge import judge
from scripts.field.smallest import SMALLEST

CASE = click.Choice(list(CASES))


@dataclass(frozen=True)
class Selection:
    folder: Path
    names: Sequence[str]
    jobs: int
    max_runs: int
    resume: bool

    def each(self, work: Callable[[Case, Path], str | None]) -> None:
        """One case that breaks does not stop the others."""

        def attempt(name: str) -> bool:
            try:
                if news := work(CASES[name], self.folder / name):
                    click.echo(f"{name}: {news}", err=True)
            except Exception:
                click.echo(f"{name}: {traceback.format_exc()}", err=True)
                return False
            return True

        with ThreadPoolExecutor(self.jobs) as pool:
            broken = [
                name for name, done in zip(self.names, pool.map(attempt, self.names), strict=True) if not done
            ]
        if broken:
            raise click.ClickException(f"see above for what went wrong with {', '.join(broken)}")

    def print_stored(self) -> None:
        results = {name: found for name in self.names if (found := measurement.load(self.folder / name))}
        if not results:
            raise click.ClickException(f"{self.folder} holds no results: run the benchmark first")
        click.echo(tables.report(results))


def _measured(case: Case, folder: Path) -> str:
    found = measurement.measure(case, folder)
    if found.status:
        return f"no bundle, exit status {found.status}: see {folder / 'log.txt'}"
    failure = "the same failure" if found.same_failure else "ANOTHER failure"
    claims = f"{sum(claim.holds is True for claim in found.claims)} of {len(found.claims)} claims hold"
    return f"{found.nodes} nodes with {failure} in {found.all_runs} runs, {found.wall:.0f} s; {claims}"


@click.group(invoke_without_command=True)
@click.option("--case", "-c", "names", type=CASE, multiple=True, metavar="NAME", help="Only these cases.")
@click.option("--resume", is_flag=True, help="Leave out the cases that have a stored result.")
@click.option("--jobs", "-j", default=1, show_default=True, type=click.IntRange(1), help="Cases at once.")
@click.option("--max-runs", default=measurement.MAX_RUNS, show_default=True, help="Cap on each reduction.")
@click.option("--folder", type=click.Path(path_type=Path), help="For results and logs; default: the cache.")
@click.pass_context
def main(
    context: click.Context,
    names: tuple[str, ...],
    resume: bool,
    jobs: int,
    max_runs: int,
    folder: Path | None,
) -> None:
    """Reduce real failures of real toolchains, and check every claim of the results."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    chosen = list(dict.fromkeys(names or CASES))
    context.obj = selection = Selection(
        (folder or cache_root() / "field").absolute(), chosen, jobs, max_runs, resume
    )
    if context.invoked_subcommand:
        return

    def work(case: Case, folder: Path) -> str | None:
        if resume and measurement.load(folder):
            return None
        if not (resume and measurement.is_reduced(folder)):
            measurement.reduce(case, folder, max_runs)
        return _measured(case, folder)

    selection.each(work)
    selection.print_stored()
    click.echo(f"Logs and bundles are in {selection.folder}", err=True)


@main.command()
@click.pass_obj
def table(selection: Selection) -> None:
    """Print the stored results."""
    selection.print_stored()


@main.command()
@click.pass_obj
def ship(selection: Selection) -> None:
    """Get each whole model through with `nnbisect fix`, beside onnxsim alone."""

    def work(case: Case, folder: Path) -> str | None:
        if selection.resume and shipping.load(folder):
            return None
        return str(shipping.ship(case, folder, selection.max_runs))

    own = replace(selection, folder=selection.folder / "shipped")
    own.each(work)
    click.echo(
        shipping.report({name: found for name in own.names if (found := shipping.load(own.folder / name))})
    )


@main.command()
def cases() -> None:
    """Print the cases."""
    click.echo(tables.case_table())


@main.command()
@click.pass_obj
def rejudge(selection: Selection) -> None:
    """Judge the stored reductions again."""
    selection.each(lambda case, folder: _measured(case, folder) if measurement.is_reduced(folder) else None)
    selection.print_stored()


@main.command()
@click.pass_obj
def command(selection: Selection) -> None:
    """Print each case's nnbisect command, to run by hand."""
    for case in (CASES[name] for name in selection.names):
        variables = [f"{name}={value}" for name, value in case.toolchain.variables().items()]
        words = measurement.command(case, Path(f"nnbisect-{case.name}"), selection.max_runs)
        click.echo(shlex.join(["env", *variables, *words]))


@main.command()
@click.pass_obj
def check(selection: Selection) -> None:
    """Check without nnbisect that each model, and its smallest known form, fails for the true cause."""

    def work(case: Case, _folder: Path) -> str:
        verdicts = {"the model": judge(case, onnx.load(case.model()), case.samples())}
        if small := SMALLEST.get(case.name):
            verdicts["the smallest"] = judge(case, small.model(), small.samples())
        for subject, judged in verdicts.items():
            if not judged.verdict.allows("same failure"):
                raise RuntimeError(f"{subject}: {judged.verdict.value}\n{judged.log[-3000:]}")
        return f"{' and '.join(verdicts)}: same failure"

    selection.each(work)


@main.command()
@click.pass_obj
def backends(selection: Selection) -> None:
    """Reduce with a built-in backend or with --produces, where a case has one, and not with a script."""
    names = [name for name in selection.names if CASES[name].own_flags]
    own = replace(selection, folder=selection.folder / "backends", names=names)

    def work(case: Case, folder: Path) -> str | None:
        if own.resume and measurement.load(folder):
            return None
        measurement.reduce(case, folder, own.max_runs, scripted=False)
        return _measured(case, folder)

    own.each(work)
    own.print_stored()


if __name__ == "__main__":
    main()
